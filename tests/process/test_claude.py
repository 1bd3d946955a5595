"""What is particular to Claude Code, and what needs only one real agent to show."""

import json
import shutil

import pytest

from support.harness import HOLD, MODEL_KEY, Failing, bash, descendants


def last_conversation(model):
    return json.dumps(model.calls[-1].json()["messages"])


@pytest.mark.parametrize(
    ("name", "header"), [("ANTHROPIC_API_KEY", "x-api-key"), ("CLAUDE_CODE_OAUTH_TOKEN", "authorization")]
)
def test_the_model_key_is_added_by_the_gateway_and_never_seen(nexus, model, name, header):
    del nexus.env["ANTHROPIC_API_KEY"]
    (nexus.config_file.parent / "secrets").mkdir()
    (nexus.config_file.parent / "secrets" / name).write_text(f"{MODEL_KEY}\r\n")
    other_calls = (
        "import os, http.client as h\n"
        "for m, p in (('POST', '/v1/files'), ('GET', '/v1/messages'), ('POST', '/v1/messages/../files')):\n"
        "    c = h.HTTPConnection(os.environ['NEXUS_GATEWAY'][7:])\n"
        "    c.request(m, p); print(c.getresponse().status)"
    )
    look = "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | tr '\\0' '\\n'; grep -rs sk-ant-dumm[y] ~ /tmp"
    model.scripts = {
        "look": [bash(f"{look}; true"), "{result}"],
        "other": [bash(f'python3 -c "{other_calls}"'), "{result}"],
    }
    nexus.start()
    issue = nexus.thread()

    seen = nexus.ask(issue, "look")
    assert f"{name}=placeholder" in seen
    assert MODEL_KEY not in seen
    assert "dangerously" not in seen
    assert "bypassPermissions" not in seen
    assert nexus.ask(issue, "other").startswith("404\n404\n404")
    assert {request.path for request, _ in model.log} == {"/v1/messages"}
    assert all(
        MODEL_KEY in call.headers[header] and "placeholder" not in str(call.headers) for call in model.calls
    )


def test_it_has_four_tools_of_its_own_beside_those_of_nexus(nexus, model):
    nexus.start().ask(nexus.thread(), "hello")
    names = {tool["name"] for tool in model.calls[0].json()["tools"]} - {"DeferredToolPlaceholder"}
    assert {name for name in names if not name.startswith("mcp__nexus__")} == {
        "Bash",
        "Read",
        "Edit",
        "Write",
    }
    assert "mcp__nexus__open_pull_request" in names


def test_the_operators_text_is_not_interpreted_by_the_cli(nexus, model):
    model.scripts = {"/clear": ["Read as text."]}
    nexus.start()
    assert nexus.ask(nexus.thread(), "/clear @/etc/passwd").startswith("Read as text.")
    assert "root:x:0" not in last_conversation(model)


def test_a_cut_off_turn_whose_conversation_is_gone_starts_afresh_once_with_a_recap(nexus, model):
    model.scripts = {"slow": [bash("echo STEP-$((6*7))"), bash(HOLD), "Finished."]}
    nexus.start()
    slow = nexus.say(nexus.thread(), "slow")
    release = nexus.holding("it")
    nexus.kill()
    shutil.rmtree(nexus.worker_home("app-1") / ".claude" / "projects")
    release()
    model.calls.clear()

    nexus.start().answered(slow)
    (answer,) = nexus.replies(slow.thread)
    assert answer.startswith("Finished.")
    assert "conversation was gone" in answer
    assert "result: STEP-42" in json.dumps(model.calls[0].json()["messages"])
    assert len(model.calls) == 3


def test_an_idle_workers_process_ends_and_its_next_directive_resumes_the_conversation(nexus, model):
    model.scripts = {"remember": ["Remembered plum."], "again": ["Again."]}
    nexus.config["limits"] |= {"idle_seconds": 0}
    nexus.start()
    issue = nexus.thread()
    nexus.ask(issue, "remember")
    nexus.wait(lambda: not any(actor["name"].startswith("session:") for actor in nexus.status()["actors"]))
    assert descendants(nexus.daemon.pid) == []

    assert nexus.ask(issue, "again").startswith("Again.")
    assert "Remembered plum." in last_conversation(model)


def test_a_fetch_that_fails_under_a_live_agent_fails_the_turn_before_any_tool_runs(nexus, model):
    model.scripts = {"first": ["Ready."], "second": [bash("touch ~/acted"), "Done."]}
    issue = nexus.thread()
    nexus.start().ask(issue, "first")
    nexus.github.faults.append(Failing("GET", "/info/refs", 404))
    assert "git fetch failed" in nexus.ask(issue, "second")
    assert not (nexus.worker_home("app-1") / "acted").exists()
    assert "Ready." in nexus.ask(issue, "first")
