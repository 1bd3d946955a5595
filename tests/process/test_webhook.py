"""The webhook receiver. Polls are an hour apart here, so only a delivery can bring a comment in."""

import json
import socket
from pathlib import Path

import pytest

from nexus.actors.webhook import is_signed
from nexus.sim.server import Reply
from nexus.sim.webhooks import comment_payload, deliver, headers_for
from support.harness import Failing, comment

SECRET = "a secret that GitHub has too"


@pytest.fixture
def port(nexus):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    nexus.config["github"] |= {"webhook_port": port, "poll_seconds": 86_400}
    nexus.save_key(f"{SECRET}\r\n", "GITHUB_WEBHOOK_SECRET")
    return port


def send(port, body, secret=SECRET, event="issue_comment"):
    return deliver(port, body, headers_for(body, secret, event))[0]


def test_githubs_own_example_of_a_signature():
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert is_signed(b"Hello, World!", signature, "It's a Secret to Everybody")
    for wrong in ("", "sha256=", signature[7:], signature[:-1], "sha256=é"):
        assert not is_signed(b"Hello, World!", wrong, "It's a Secret to Everybody")


def test_a_delivery_only_makes_the_poller_look(nexus, port):
    nexus.start()
    asked = nexus.say(nexus.thread(), comment(body=SECRET), "the real words")
    forged = comment_payload(nexus.github.bodies, asked).replace(b"the real words", b"FORGED")
    for path in ("/app/issues$", "/app/issues/comments$"):  # the lists lag behind the delivery
        nexus.github.faults.append(Failing("GET", path, Reply.of([])))
    assert send(port, forged) == 202
    nexus.answered(asked)
    assert {send(port, forged) for _ in range(40)} == {202, 429}
    nexus.cli("restart", "webhook")
    again = nexus.say(asked.thread, "again")
    assert send(port, comment_payload(nexus.github.bodies, again)) == 202
    nexus.answered(again)
    assert [prompt.split("\n")[-1] for prompt in nexus.prompts()] == ["the real words", "again"]
    assert not any(SECRET in reply for reply in nexus.replies(asked.thread))


def test_what_is_unsigned_too_large_or_about_another_repo_causes_no_look(nexus, port):
    unwatched = nexus.world.create_repo("Operator/unwatched")
    nexus.start().github.log.clear()
    bodies, thread = nexus.github.bodies, nexus.thread()
    body = comment_payload(bodies, nexus.say(thread, "hello"))
    elsewhere = json.loads(comment_payload(bodies, nexus.say(nexus.thread(unwatched), "hello")))
    elsewhere["repository"]["full_name"] = nexus.app.full_name
    assert [
        deliver(port, body, {})[0],
        deliver(port, b"", {}, "GET")[0],
        send(port, body, secret="another secret"),
        deliver(port, body + b" ", headers_for(body, SECRET))[0],
        send(port, b" " * 3 * 2**20 + body),
        send(port, b"[" * 100_000),
        send(port, b"payload=%7B%7D"),
        send(port, json.dumps(elsewhere).encode()),
        send(port, json.dumps(json.loads(body) | {"installation": {"id": 7}}).encode()),
        send(port, comment_payload(bodies, nexus.world.comment(thread, nexus.colleague, "noise"))),
        send(port, b'{"zen": "Hello"}', event="ping"),
    ] == [401, 405, 401, 401, 413, 400, 415, 404, 404, 200, 200]
    assert nexus.alerts().count("not signed with GITHUB_WEBHOOK_SECRET") == 1
    assert nexus.requests("GET", "/issues") == []
    assert f"webhook on 127.0.0.1:{port}, last delivery: 20" in nexus.cli("status").stdout


def test_a_delivery_from_a_new_repo_under_a_wildcard_has_it_found(nexus, port):
    nexus.config["github"]["repos"] = ["operator/*"]
    nexus.start()
    asked = nexus.say(nexus.thread(nexus.world.create_repo("Operator/new")), "/help")
    assert send(port, comment_payload(nexus.github.bodies, asked)) == 202
    nexus.answered(asked)


def test_losing_every_delivery_loses_no_directive(nexus, port):
    nexus.config["github"]["poll_seconds"] = 0.1
    assert "hello" in nexus.start().ask(nexus.thread(), "hello")
    assert (
        f"0100007F:{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()
    )  # it listens on loopback


@pytest.mark.long
def test_a_delivery_that_trickles_is_cut_off(nexus, port):
    nexus.start()
    with socket.create_connection(("127.0.0.1", port), timeout=30) as slow:
        slow.sendall(b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\n\r\n{")
        assert send(port, b"{}", event="ping") == 200
        assert slow.recv(100) == b""


def test_it_does_not_start_without_a_good_secret_or_on_a_port_in_use(nexus, port):
    with socket.create_server(("127.0.0.1", port)):
        code, output = nexus.refusal()
    assert (code, f"port {port} cannot be used" in output) == (2, True)
    for secret, words in [("short", "too easy to guess"), ("", "save that as secrets/GITHUB_WEBHOOK_SECRET")]:
        nexus.save_key(secret, "GITHUB_WEBHOOK_SECRET")
        code, output = nexus.refusal()
        assert (code, words in output) == (2, True)
