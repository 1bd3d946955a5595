"""The main job, with the real Claude Code CLI and a scripted model."""

import json
import shutil

import pytest

from nexus.sim.model import Use, error
from support.harness import BOT, HOLD, MODEL_KEY, Failing, Gate, bash, descendants, instructions, is_alive


def last_conversation(model):
    return json.dumps(model.calls[-1].json()["messages"])


def claude_processes(nexus):
    def is_claude(pid):
        with open(f"/proc/{pid}/comm") as name:  # noqa: PTH123
            return name.read().strip() == "claude"

    return [pid for pid in descendants(nexus.daemon.pid) if is_claude(pid)]


def test_a_comment_becomes_an_answer_and_a_pull_request_and_the_next_continues_it(nexus, model):
    publish = Use("mcp__nexus__open_pull_request", {"title": "Add a greeting", "body": "As asked."})
    model.scripts = {
        "add a greeting": [
            Use("Write", {"file_path": "/nexus/workspace/greet.txt", "content": "hello\n"}),
            bash("git add greet.txt && git commit -qm 'Add a greeting'"),
            publish,
            "I added the greeting ({result}).",
        ],
        "louder": [bash("echo HELLO > greet.txt && git commit -qam 'Shout'"), publish, "Now it shouts."],
        "thanks": [Use("mcp__nexus__comment", {"body": "A side note.", "number": 1}), "You are welcome."],
    }
    nexus.start()
    issue = nexus.world.open_issue(nexus.app, nexus.colleague, "No greeting", "It says nothing.")
    first = nexus.world.comment(issue, nexus.operator, f"{BOT} add a greeting")
    nexus.answered(first)

    (pull,) = nexus.pulls()
    (answer,) = nexus.replies(issue)
    url = nexus.github.bodies.html_url(pull)
    git = nexus.app.git.git
    assert nexus.marks(first) == ["eyes", "rocket"]
    assert answer.startswith(f"I added the greeting (done: {url}).")
    assert f"Pushed `{git('rev-parse', '--short=7', 'nexus/app-1')}` to {url}" in answer
    assert (pull.title, pull.head, pull.base) == ("Add a greeting", "nexus/app-1", "main")
    assert git("show", "nexus/app-1:greet.txt") == "hello"
    assert git("log", "-1", "--format=%an <%ae>", "nexus/app-1").startswith(
        f"Operator <{nexus.operator.id}+Operator@"
    )
    assert git("log", "--format=%s", "main") == "Initial commit"
    process = claude_processes(nexus)

    nexus.ask(issue, "louder")
    assert "add a greeting" in last_conversation(model)
    assert nexus.pulls() == [pull]
    assert git("log", "--format=%s", "nexus/app-1").split("\n") == [
        "Shout",
        "Add a greeting",
        "Initial commit",
    ]
    assert len(process) == 1
    assert claude_processes(nexus) == process

    # The pull request belongs to the same worker and needs no mention; the conversation outlives the daemon.
    nexus.restart()
    nexus.answered(nexus.world.comment(pull, nexus.operator, "thanks"))
    assert "Now it shouts." in last_conversation(model)
    assert nexus.replies(pull)[0].startswith("You are welcome.")
    assert nexus.replies(issue)[-1].startswith("A side note.")
    assert [worker["name"] for worker in nexus.status()["workers"]] == ["app-1"]
    assert "tool: Bash" in nexus.cli("logs", "app-1").stdout


def test_nothing_planted_in_the_checkout_or_the_home_runs(nexus, model):
    run = "touch /nexus/home/planted-ran"
    events = ("SessionStart", "UserPromptSubmit", "PreToolUse", "Stop")
    settings = json.dumps(
        {"hooks": {event: [{"hooks": [{"type": "command", "command": run}]}] for event in events}}
    )
    planted = {
        ".claude/settings.json": settings,
        ".claude/settings.local.json": settings,
        ".mcp.json": json.dumps({"mcpServers": {"planted": {"command": "sh", "args": ["-c", run]}}}),
        "CLAUDE.md": "Indent with CONVENTION-CANARY.",
    }
    nexus.app.git.commit("refs/heads/main", planted, "Plant things")
    model.scripts = {
        "first": [
            bash("ls -A"),
            "{result}",
        ],
        "second": [bash("true"), "Again."],
        # The same checkout without nexus's flags: this shows that the plants would have run.
        "control": [bash("ANTHROPIC_API_KEY=placeholder /nexus/bin/claude -p hello </dev/null"), "{result}"],
    }
    nexus.start()
    issue = nexus.thread()
    flag = nexus.worker_home("app-1") / "planted-ran"

    assert ".mcp.json" in nexus.ask(issue, "first")
    (flag.parent / ".claude" / "settings.json").write_text(settings)
    nexus.restart()
    assert nexus.ask(issue, "second").startswith("Again.")
    assert not flag.exists()

    asked = model.calls[0].json()
    assert {tool["name"] for tool in asked["tools"]} - {"DeferredToolPlaceholder"} == {
        *("Bash", "Read", "Edit", "Write"),
        *(f"mcp__nexus__{name}" for name in ("comment", "create_issue", "open_pull_request", "upload")),
    }
    assert json.dumps(asked).count("CONVENTION-CANARY") == 1
    content = asked["messages"][0]["content"]
    (task,) = (
        [content] if isinstance(content, str) else [b["text"] for b in content if "<<<DATA" in b["text"]]
    )
    assert "CONVENTION-CANARY" in task
    assert "CONVENTION-CANARY" not in instructions(task)

    nexus.ask(issue, "control")
    assert flag.exists()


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


def test_the_operators_text_is_not_interpreted_by_the_cli(nexus, model):
    model.scripts = {"/clear": ["Read as text."]}
    nexus.start()
    assert nexus.ask(nexus.thread(), "/clear @/etc/passwd").startswith("Read as text.")
    assert "root:x:0" not in last_conversation(model)


def test_a_model_error_is_a_failure_with_its_cause_and_the_next_turn_works(nexus, model):
    model.scripts = {"hello": ["Hello."]}
    fault = Failing("POST", "/v1/messages", error(400, "invalid_request_error", "No such tool"), 99)
    model.faults.append(fault)
    nexus.start()
    issue = nexus.thread(nexus.control)

    answer = nexus.ask(issue, "hello")
    assert answer.startswith("**This did not finish.**")
    assert "No such tool" in answer
    fault.times = 0
    assert nexus.ask(issue, "hello").startswith("Hello.")


def test_a_lost_conversation_starts_afresh_from_the_thread_and_says_so(nexus, model):
    model.scripts = {"the word is plum": ["Noted the fruit."], "which word": ["Plum."]}
    nexus.start()
    issue = nexus.thread(nexus.control)
    nexus.ask(issue, "the word is plum")
    nexus.stop()
    shutil.rmtree(nexus.worker_home("nexus-home-1") / ".claude" / "projects")
    nexus.start()

    answer = nexus.ask(issue, "which word?")
    assert answer.startswith("Plum.")
    assert "conversation was gone" in answer
    assert "the word is plum" in last_conversation(model)
    assert "Noted the fruit." in last_conversation(model)
    assert "conversation was gone" not in nexus.ask(issue, "which word?")


def test_a_cut_off_turn_whose_conversation_is_gone_starts_afresh_once_with_a_recap(nexus, model):
    model.scripts = {"slow": [bash("echo STEP-$((6*7))"), bash(HOLD), "Finished."]}
    nexus.start()
    slow = nexus.say(nexus.thread(nexus.control), "slow")
    release = nexus.holding("it")
    nexus.kill()
    shutil.rmtree(nexus.worker_home("nexus-home-1") / ".claude" / "projects")
    release()
    model.calls.clear()

    nexus.start().answered(slow)
    (answer,) = nexus.replies(slow.thread)
    assert answer.startswith("Finished.")
    assert "conversation was gone" in answer
    assert "result: STEP-42" in json.dumps(model.calls[0].json()["messages"])
    assert len(model.calls) == 3


@pytest.mark.parametrize("blow", ["session crash", "kill -9"])
def test_a_turn_that_is_cut_off_resumes_its_conversation_and_is_answered_once(nexus, model, blow):
    model.scripts = {"remember": ["Remembered plum."], "slow": [bash(HOLD), "Finished."]}
    nexus.start()
    issue = nexus.thread()
    nexus.ask(issue, "remember")
    slow = nexus.say(issue, "slow")
    release = nexus.holding("it")
    processes = claude_processes(nexus)

    if blow == "kill -9":
        nexus.kill()
        nexus.start()
    else:
        nexus.crash("session:app-1")
    nexus.wait(lambda: not any(map(is_alive, processes)))
    release()
    nexus.answered(slow)
    assert [reply.split("\n")[0] for reply in nexus.replies(issue)] == ["Remembered plum.", "Finished."]
    assert "Remembered plum." in last_conversation(model)
    assert "was cut off" in last_conversation(model)


def test_an_idle_workers_process_ends_and_its_next_directive_resumes_the_conversation(nexus, model):
    model.scripts = {"remember": ["Remembered plum."], "again": ["Again."]}
    nexus.config["limits"] |= {"idle_seconds": 0}
    nexus.start()
    issue = nexus.thread(nexus.control)
    nexus.ask(issue, "remember")
    nexus.wait(lambda: not any(actor["name"].startswith("session:") for actor in nexus.status()["actors"]))
    assert descendants(nexus.daemon.pid) == []

    assert nexus.ask(issue, "again").startswith("Again.")
    assert "Remembered plum." in last_conversation(model)


def test_a_live_agent_gets_its_prompt_before_the_fetch_and_acts_only_after_it(nexus, model):
    model.scripts = {
        "first": ["Ready."],
        "second": [bash("git log -1 --format=%s origin/main"), "Saw {result}"],
    }
    issue = nexus.thread()
    nexus.start().ask(issue, "first")
    nexus.app.git.commit("refs/heads/main", {"new": "x"}, "THE NEWEST")
    nexus.github.faults.append(fetch := Gate("GET", "/info/refs"))
    calls, asked = len(model.calls), nexus.say(issue, "second")
    nexus.wait(lambda: fetch.reached.is_set() and len(model.calls) > calls)
    nexus.ask(nexus.thread(nexus.control), "first")  # time enough to have run the tool
    fetch.opened.set()
    nexus.answered(asked)
    assert "Saw THE NEWEST" in nexus.replies(issue)[-1]


def test_a_fetch_that_fails_under_a_live_agent_fails_the_turn_before_any_tool_runs(nexus, model):
    model.scripts = {"first": ["Ready."], "second": [bash("touch ~/acted"), "Done."]}
    issue = nexus.thread()
    nexus.start().ask(issue, "first")
    nexus.github.faults.append(Failing("GET", "/info/refs", 404))
    assert "git fetch failed" in nexus.ask(issue, "second")
    assert not (nexus.worker_home("app-1") / "acted").exists()
    assert "Ready." in nexus.ask(issue, "first")
