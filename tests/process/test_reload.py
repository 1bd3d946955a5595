"""`nexus reload` and SIGHUP."""

import json
import signal
import socket

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from nexus.messages import AskReload
from nexus.paths import Fatal
from nexus.remote import ask
from nexus.sim.model import Model
from nexus.sim.webhooks import deliver, headers_for
from support.harness import MODEL_KEY, Failing


def save(nexus):
    nexus.config_file.write_text(json.dumps(nexus.config, indent=2))


def reload(nexus):
    save(nexus)
    return ask(AskReload(), nexus.state)


def test_a_reload_takes_effect_and_ends_no_turn(nexus):
    old = nexus.watch("Operator/old")
    nexus.config["limits"]["workers"] = 1
    running = nexus.start().say(nexus.thread(), "hold: it")
    release = nexus.holding("it")
    waiting = nexus.say(nexus.thread(), "waiting")
    nexus.wait(lambda: nexus.waits_for() == {"app-2": "a slot"})

    new = nexus.watch("Operator/new", private=False)
    history = nexus.say(nexus.thread(new), "history")
    (shared := nexus.folder / "shared").mkdir()
    (shared / "file").write_text("SHARED project-falcon")
    nexus.save_key("the-lent-value", "LENT")
    nexus.config["github"]["repos"].remove("Operator/old")
    nexus.config["limits"]["workers"] = 3
    nexus.config["agents"] = {"other": nexus.config["agents"]["puppet"] | {"secrets": ["LENT"]}}
    nexus.config |= {"agent": "other", "sandbox": {"read_paths": [str(shared)]}, "redact": ["falcon"]}
    save(nexus)
    done = nexus.cli("reload")
    assert done.stdout == (
        "Reloaded. Changed: github.repos, agent, agents.other, agents.puppet, "
        "sandbox.read_paths, redact, limits.workers.\n"
    )
    unheard = nexus.say(nexus.thread(old), "unheard")
    answer = nexus.ask(history.thread, f"sh: cat {shared}/file; echo ${{#LENT}}")
    assert "SHARED project-[redacted]14" in answer
    nexus.answered(waiting)
    release()
    nexus.answered(running)
    assert len(nexus.prompts("app-1")) == 1
    assert "SHARED" in nexus.ask(running.thread, f"sh: cat {shared}/file")  # in a new session
    assert nexus.marks(history) == nexus.marks(unheard) == []

    nexus.config["limits"]["min_free_mb"] = 10**9
    reload(nexus)
    held = nexus.say(running.thread, "held")
    nexus.wait(lambda: nexus.waits_for() == {"app-1": "disk space"})
    nexus.config["limits"]["min_free_mb"] = 1
    save(nexus)
    nexus.daemon.send_signal(signal.SIGHUP)
    nexus.answered(held)
    assert nexus.events("reload", by="SIGHUP", changed=["limits.min_free_mb"])


def test_a_bad_or_unreloadable_file_changes_nothing_and_polling_follows_a_good_one(nexus):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    nexus.save_key("the first secret", "GITHUB_WEBHOOK_SECRET")
    github = nexus.config["github"]
    github |= {"webhook_port": port, "poll_seconds": 86_400}
    asked = nexus.start().say(nexus.thread(), "hello")

    nexus.config_file.write_text("github:\n  repo: a/b\n\trepos: []\n")
    done = nexus.cli("reload")
    assert done.returncode == 2
    assert done.stderr.startswith(f"nexus: {nexus.config_file}:3: indent with spaces")
    nexus.daemon.send_signal(signal.SIGHUP)
    nexus.wait(lambda: nexus.events("reload-refused", by="SIGHUP"))

    fixed = {"user_login": "colleague", "repo": "a/b", "bot_app_id": 7, "webhook_port": 1}
    for key, value in {**fixed, "api_url": f"{github['api_url']}/api/v3"}.items():
        nexus.config["github"] = github | {key: value, "repos": []}
        with pytest.raises(Fatal, match=rf"nexus.yml:\d+: `github.{key}`: changing it needs a restart"):
            reload(nexus)
    nexus.config["github"], pem = github, nexus.key_file.read_bytes()
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    nexus.key_file.write_bytes(rsa.generate_private_key(65537, 2048).private_bytes(*form))
    with pytest.raises(Fatal, match="another key now"):
        reload(nexus)
    nexus.key_file.write_bytes(pem)
    assert nexus.app.full_name in nexus.status()["repos"]
    assert nexus.marks(asked) == nexus.events("reload") == []

    github |= {"poll_seconds": 0.1, "user_login": "OPERATOR"}
    nexus.save_key("the second secret", "GITHUB_WEBHOOK_SECRET")
    reload(nexus)
    assert deliver(port, b"{}", headers_for(b"{}", "the second secret", "ping"))[0] == 200
    nexus.answered(asked)
    github |= {"pace": True, "repos": [nexus.app.full_name, "Operator/typo"]}
    (problem,) = reload(nexus)["problems"]
    assert "operator/typo in github.repos: it does not exist" in problem
    assert "\npaced" in nexus.ask(asked.thread, "paced")
    github |= {"pace": False, "repos": [nexus.app.full_name]}
    assert reload(nexus)["problems"] == []
    assert "\nunpaced" in nexus.ask(asked.thread, "unpaced")


def test_a_respelled_repo_stays_watched_in_an_outage_and_a_removed_ones_work_stops(nexus):
    nexus.config["limits"]["workers"] = 1
    first, second = nexus.start().thread(), nexus.thread()
    nexus.github.faults.append(down := Failing("GET", "^/app/installations$", 502, times=10**6))
    nexus.config["github"]["repos"] = ["Operator/*"]
    reload(nexus)
    assert nexus.app.full_name in nexus.status()["repos"]
    nexus.say(first, "hold: it")
    nexus.holding("it")
    nexus.say(second, "waiting")
    nexus.wait(lambda: nexus.waits_for() == {"app-2": "a slot"})

    down.times = 0
    nexus.config["github"]["repos"] = []
    reload(nexus)
    nexus.noticed("no longer watches `Operator/app`")
    for thread, words in ((first, "Ended:"), (second, "Not run:")):
        nexus.wait(lambda thread=thread, words=words: words in "".join(nexus.replies(thread)))
    assert len(nexus.events("cancel")) == 2


@pytest.mark.long
def test_an_agent_with_a_new_model_address_works_after_a_reload(nexus):
    nexus.start()
    with Model(MODEL_KEY) as model:
        model.scripts = {"hello": ["From the new model."]}
        nexus.use_claude(model)
        assert "ANTHROPIC_API_KEY" in reload(nexus)["problems"][0]
        nexus.save_key(MODEL_KEY)
        assert reload(nexus)["problems"] == []
        assert nexus.ask(nexus.thread(), "hello").startswith("From the new model.")
        nexus.stop()


@pytest.mark.long
def test_a_shorter_poll_interval_reaches_the_quiet_repos_at_once(nexus):
    *_, quiet = (nexus.watch(f"Operator/repo-{number}") for number in range(8))
    nexus.config["github"] |= {"pace": True, "poll_seconds": 3600}
    asked = nexus.start().say(nexus.thread(quiet), "hello")
    nexus.config["github"]["poll_seconds"] = 1
    reload(nexus)
    nexus.answered(asked)
