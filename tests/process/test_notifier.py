"""Pushes, through the real apprise to a receiver on loopback."""

import json
import signal
import socket
from contextlib import suppress
from pathlib import Path
from unittest.mock import AsyncMock, Mock

import anyio
import pytest

from nexus.actors.notifier.addresses import Address, Failure
from nexus.actors.notifier.pager import Pager
from nexus.logs import Alerts
from nexus.paths import StateFolder
from nexus.policy.troubles import Trouble
from nexus.sim.server import Reply, Server
from support.harness import SUPPORT, Failing, descendants

TOKEN = "the-phones-token"
HURRY = """
import runpy, sys
runpy.run_path({crash!r})
if sys.orig_argv[1].endswith("nexus-supervisor"):
    from nexus.policy import troubles
    troubles.LASTING_SECONDS.clear()
    troubles.CALM_SECONDS = {calm}
"""


class Phone(Server):
    def address(self, topic):
        return f"{self.url.replace('http', 'json')}/{topic}/{TOKEN}"

    def answer(self, request):
        return Reply(200)

    def titles(self, topic="all"):
        taken = [request for request, reply in self.log if reply and reply.status == 200]
        return [request.json()["title"] for request in taken if request.path.startswith(f"/{topic}/")]


@pytest.fixture
def phone(nexus):
    with Phone() as server:
        nexus.env["NOTIFY_URL"] = server.address("all")
        nexus.save_key(server.address("urgent"), "NOTIFY_EMERGENCY_URL")
        yield server
        nexus.stop()


def hurry(nexus, calm=120):
    """No trouble has to last. The unit tests cover the waits."""
    (site := nexus.folder / "site").mkdir(exist_ok=True)
    crash = str(SUPPORT / "crash" / "sitecustomize.py")
    (site / "sitecustomize.py").write_text(HURRY.format(crash=crash, calm=calm))
    nexus.env["PYTHONPATH"] = str(site)


def on_a_small_disk(folder):
    return ["bwrap", "--dev-bind", "/", "/", "--die-with-parent", "--size", "48000000", "--tmpfs", folder]


@pytest.mark.long
def test_an_outage_is_pushed_once_through_a_failing_service_and_a_restart(nexus, phone):
    hurry(nexus)
    phone.faults.append(down := Failing("POST", "^/all/", 503, times=10**6))
    nexus.start().github.faults.append(Failing("GET", "", 502, times=10**6))
    nexus.wait(lambda: nexus.events("push", to="NOTIFY_EMERGENCY_URL") and nexus.events("push-failed"))
    assert any("NOTIFY_URL fail: the service answered 503" in each for each in nexus.status()["problems"])
    nexus.stop()

    down.times = 0
    nexus.launch()
    nexus.wait(lambda: phone.titles() and nexus.alerts().count("an outage") == 2)
    nexus.config["limits"]["min_free_mb"] = 10**9  # a repeat would come before this one's push
    nexus.config_file.write_text(json.dumps(nexus.config))
    assert nexus.cli("reload").returncode == 0
    nexus.wait(lambda: len(nexus.events("push", about="disk")) == 2)
    assert (
        phone.titles()
        == phone.titles("urgent")
        == ["nexus cannot reach GitHub", "nexus is out of disk space"]
    )
    assert [event["about"] for event in nexus.events("push-intent")] == ["outage", "disk"]
    logs = [*nexus.state.root.glob("*.log"), *nexus.state.root.glob("*.json*"), nexus.output]
    assert not any(TOKEN in log.read_text() for log in logs)


def test_a_suspension_is_an_emergency_and_its_all_clear_is_routine(nexus, phone):
    hurry(nexus, calm=1)
    nexus.start().world.clock_offset += 10  # the token is no longer new
    nexus.control.installation.suspended = True
    nexus.wait(phone.titles)
    nexus.control.installation.suspended = False
    nexus.wait(lambda: len(phone.titles()) == 2)
    assert phone.titles() == ["GitHub refuses nexus", "nexus: all clear"]
    assert phone.titles("urgent") == ["GitHub refuses nexus"]


def test_trying_the_urls(nexus, phone):
    del nexus.env["NOTIFY_URL"]
    secret = nexus.config_file.parent / "secrets" / "NOTIFY_EMERGENCY_URL"
    secret.unlink()
    nexus.start()
    done = nexus.cli("notify", "--test")
    assert (done.returncode, "secrets/NOTIFY_URL" in done.stderr) == (2, True)
    secret.write_text(f"{phone.address('urgent')}, nonesuch://{TOKEN}\r\n")
    done = nexus.cli("notify", "--test")
    assert (done.returncode, phone.titles("urgent")) == (2, ["nexus: a test"])
    assert "(1 of 2): sent\nNOTIFY_EMERGENCY_URL (2 of 2): apprise does not accept this URL" in done.stdout
    assert TOKEN not in done.stdout + nexus.alerts()
    assert "\n[redacted]\n" in nexus.ask(nexus.thread(), phone.address("urgent"))

    nexus.save_key(phone.address("urgent"), "COPY")
    for name in ("NOTIFY_URL", "COPY"):
        nexus.config["agents"]["puppet"]["secrets"] = [name]
        nexus.config_file.write_text(json.dumps(nexus.config))
        assert "nexus's own" in nexus.cli("reload").stderr
    secret.unlink()
    assert (nexus.cli("reload").returncode, nexus.status()["problems"]) == (0, [])


@pytest.mark.long
def test_a_public_control_repo_is_pushed_to_a_url_that_came_after_the_start(nexus, phone):
    hurry(nexus)
    del nexus.env["NOTIFY_URL"]
    (nexus.config_file.parent / "secrets" / "NOTIFY_EMERGENCY_URL").unlink()
    nexus.start().control.private = False
    nexus.wait(lambda: nexus.status()["stopped"])
    nexus.save_key(phone.address("all"), "NOTIFY_URL")
    assert nexus.cli("notify", "--test").returncode == 0
    nexus.wait(lambda: "GitHub refuses nexus" in phone.titles())


def test_a_failed_push_may_have_arrived_unless_there_was_no_connection():
    def send(url):
        return anyio.run(Address("it", True, url).send, "title", "body", "info")

    with socket.socket() as service:
        service.bind(("127.0.0.1", 0))
        url = f"json://127.0.0.1:{service.getsockname()[1]}/?rto=0.1"
        assert not send(url).maybe_sent
        service.listen()  # and never answer
        assert send(url).maybe_sent


@pytest.mark.parametrize(("maybe_sent", "tries", "dropped"), [(True, 3, 1), (False, 6, 0)])
def test_a_push_that_may_have_arrived_gets_few_tries_even_across_restarts(
    tmp_path, monkeypatch, maybe_sent, tries, dropped
):
    monkeypatch.setattr(Address, "send", send := AsyncMock(return_value=Failure("no", maybe_sent=maybe_sent)))

    async def one_life():
        pager = Pager(tmp_path, StateFolder(tmp_path), Alerts(), Mock())
        pager.addresses = [address := Address("it", True, "a://b")]
        pager.observe({Trouble.DIED: ""})
        await pager.deliver(address)
        await pager.save()
        return [event for event, _ in pager.unrecorded]

    *_, events = [anyio.run(one_life) for _ in range(6)]
    assert (send.call_count, events.count("push-dropped")) == (tries, dropped)


@pytest.mark.long
def test_without_apprise_the_daemon_works_and_names_the_fix(nexus, phone):
    (nexus.folder / "apprise.py").write_text("raise ImportError")
    nexus.env["PYTHONPATH"] = str(nexus.folder)
    problems = nexus.start().wait(lambda: nexus.status()["problems"])
    assert "install nexus with its `notify` extra" in problems[0]


@pytest.mark.long
def test_a_crash_loop_is_pushed_and_so_is_the_daemons_death(nexus, phone):
    nexus.start()
    for _ in range(9):
        nexus.crash("filter")
    nexus.wait(lambda: phone.titles("urgent"))
    for _ in range(7):
        nexus.crash("janitor")
    nexus.wait(lambda: len(nexus.events("respawn", agent="janitor")) == 7)
    nexus.daemon.send_signal(signal.SIGUSR1)
    assert nexus.daemon.wait(60) == 1
    assert phone.titles("urgent") == ["nexus is in a crash loop", "nexus has stopped"]
    assert not any(b"planted" in request.body for request, _ in phone.log)

    nexus.start().wait(lambda: len(nexus.events("push", about="died")) == 2)
    nexus.stop()
    nexus.control.private = False
    assert nexus.refusal()[0] == 2
    assert len(phone.titles("urgent")) == 2  # the same episode


@pytest.mark.long
def test_a_full_disk_is_pushed_while_the_store_cannot_be_written(nexus, phone):
    (root := nexus.state.root).mkdir()
    nexus.wrapper = on_a_small_disk(root)
    outer = nexus.launch().pid
    views = nexus.wait(
        lambda: [
            view
            for pid in descendants(outer)
            if (view := Path(f"/proc/{pid}/root{root}")).joinpath("pushes.json").exists()
        ]
    )
    nexus.state = StateFolder(views[0])
    nexus.wait(lambda: nexus.status()["ready"])

    def is_pushed_while_filling():
        with suppress(OSError), (views[0] / "filler").open("ab", buffering=0) as stream:
            while stream.write(bytes(4096)):
                pass
        return phone.titles("urgent")

    assert nexus.wait(is_pushed_while_filling) == ["nexus is out of disk space"]
    assert nexus.events("push-intent") == []
    assert "disk" in json.loads((views[0] / "pushes.json").read_text())["episodes"]
    (views[0] / "filler").unlink()
    nexus.wait(lambda: nexus.events("push", about="disk"))


@pytest.mark.long
def test_a_start_that_waits_for_room_is_pushed(nexus, phone):
    (root := nexus.state.root).mkdir()
    # The first daemon is killed, so that the store's files are there, and the second can open them.
    again = (
        f'"$0" & until grep -qs watch {root}/action-log.jsonl; do sleep 0.05; done; kill -9 $!; wait; '
        f'rm {root}/reserve; cat /dev/zero > {root}/filler; exec "$0"'
    )
    nexus.wrapper = [*on_a_small_disk(root), "sh", "-c", again]
    nexus.launch()
    assert nexus.wait(phone.titles) == ["nexus is out of disk space"]


@pytest.mark.long
def test_a_session_that_keeps_crashing_is_routine(nexus, phone):
    nexus.start().say(nexus.thread(), "hold: it")
    nexus.holding("it")
    for _ in range(5):
        nexus.crash("session:app-1")
    nexus.wait(lambda: nexus.events("push"))
    assert (phone.titles(), phone.titles("urgent")) == (["nexus gave up on a request"], [])
