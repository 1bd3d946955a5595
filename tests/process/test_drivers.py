"""What every driver must do, through the real daemon, with the real agents and a scripted model."""

import json
import re
import shlex
import shutil
import time

import pytest

from nexus.sim.model import Model, Use, error
from nexus.sim.server import Reply
from support.drivers import ACP, BINARIES, CLAUDE, CODEX, COMMAND, EVERY_KIND, WITH_A_MODEL, Agent
from support.harness import HOLD, MODEL_KEY, Failing, Gate, bash, descendants, is_alive
from support.plants import CANARY, PLANTS

PUBLISH = Use("mcp__nexus__open_pull_request", {"title": "Add a greeting", "body": "As asked."})


@pytest.fixture
def agent(request, nexus):
    with Model(MODEL_KEY) as model:
        yield Agent(nexus, model, request.param)
        nexus.stop()


def kinds(*chosen):
    return pytest.mark.parametrize("agent", chosen, indirect=True)


def post(path, body):
    """A command that makes a model call of the worker's own, and prints the status."""
    code = (
        "import http.client, os, sys; c = http.client.HTTPConnection(os.environ['NEXUS_GATEWAY'][7:]); "
        "c.request('POST', *sys.argv[1:]); print(c.getresponse().status)"
    )
    return shlex.join(["python3", "-c", code, path, json.dumps(body)])


def own_call(agent, model):
    """The start of a command with which the worker calls a model by itself."""
    body = json.dumps({"model": model, "messages": [], "input": []})
    return f"curl -si $NEXUS_GATEWAY{agent.path} -d '{body}'"


def only_for(model, fault):
    return lambda request, serve: fault(request, serve) if request.json()["model"] == model else serve()


@kinds(*EVERY_KIND)
def test_a_comment_becomes_an_answer_and_a_pull_request_and_the_next_continues_it(nexus, agent):
    issue = nexus.start().thread()
    commit = bash("echo hello > greet.txt && git add greet.txt && git commit -qm 'Add a greeting'")
    first = nexus.say(issue, agent.will("add a greeting", commit, PUBLISH, "{result} I added it."))
    nexus.answered(first)

    (pull,), (answer,), git = nexus.pulls(), nexus.replies(issue), nexus.app.git.git
    url = nexus.github.bodies.html_url(pull)
    assert nexus.marks(first) == ["eyes", "rocket"]
    assert f"done: {url} I added it." in " ".join(answer.split())
    assert f"Pushed `{git('rev-parse', '--short=7', 'nexus/app-1')}` to {url}" in answer
    assert (pull.title, pull.head, pull.base) == ("Add a greeting", "nexus/app-1", "main")
    assert git("show", "nexus/app-1:greet.txt") == "hello"
    author = git("log", "-1", "--format=%an <%ae>", "nexus/app-1")
    assert author.startswith(f"Operator <{nexus.operator.id}+Operator@")
    assert git("log", "--format=%s", "main") == "Initial commit"
    process = agent.processes()

    shout = bash("echo HELLO > greet.txt && git commit -qam Shout")
    assert "I added it" not in nexus.ask(issue, agent.will("louder", shout, PUBLISH, "Now it shouts."))
    assert "add a greeting" in agent.heard()
    assert nexus.pulls() == [pull]
    assert git("log", "--format=%s", "nexus/app-1") == "Shout\nAdd a greeting\nInitial commit"
    assert (agent.processes(), len(process)) == (process, agent.kind != COMMAND)

    # The pull request belongs to the same worker and needs no mention; the conversation outlives the daemon.
    nexus.restart()
    aside = Use("mcp__nexus__comment", {"body": "A side note.", "number": issue.number})
    nexus.answered(nexus.world.comment(pull, nexus.operator, agent.will("thanks", aside, "Welcome.")))
    assert "Now it shouts." in agent.heard()
    assert "Welcome." in nexus.replies(pull)[0]
    assert "conversation was gone" not in nexus.replies(pull)[0]
    assert nexus.replies(issue)[-1].startswith("A side note.")
    assert [worker["name"] for worker in nexus.status()["workers"]] == ["app-1"]
    assert "git commit -qam Shout" in nexus.cli("logs", "app-1").stdout
    assert nexus.events("egress-refused") + nexus.events("gateway-refused") == []


@kinds(CLAUDE, CODEX)
def test_comments_during_a_tool_call_join_the_turn_and_share_its_answer(nexus, agent):
    issue = nexus.start().thread()
    asked = [nexus.say(issue, agent.will("slow", bash(HOLD), "Finished alone."))]
    release = nexus.holding("it")
    asked += [nexus.say(issue, agent.will(word, f"Made it {word}.")) for word in ("purple", "round")]
    nexus.wait(lambda: len(nexus.events("steer")) == 2)
    release()
    for comment in asked:
        nexus.answered(comment)
    assert "Made it" in nexus.replies(issue)[0]
    assert len(re.findall(r"\\n(purple|round)\b", agent.heard())) == 2


@kinds(CLAUDE, CODEX)
def test_a_comment_during_the_last_model_call_is_answered_in_the_same_reply(nexus, agent):
    agent.model.faults.append(last_call := Gate("POST", agent.path))
    issue = nexus.start().thread()
    asked = [nexus.say(issue, agent.will("first", "The first answer."))]
    nexus.wait(last_call.reached.is_set)
    # Only once the first is taken is the second offered, so the first is sure to be in time.
    asked += [nexus.say(issue, agent.will(word, "The later answer.")) for word in ("second", "third")]
    nexus.wait(lambda: len(nexus.events("steer")) == 2)
    last_call.opened.set()
    for comment in asked:
        nexus.answered(comment)
    assert nexus.replies(issue)[0].startswith("The first answer.\n\nThe later answer.")


@kinds(ACP, COMMAND)
def test_a_comment_to_an_agent_that_cannot_be_steered_is_the_next_turn(nexus, agent):
    issue = nexus.start().thread()
    nexus.say(issue, agent.will("slow", bash(HOLD), "Finished."))
    release = nexus.holding("it")
    second = nexus.say(issue, agent.will("purple", "Made it purple."))
    nexus.wait(lambda: "eyes" in nexus.marks(second))
    release()
    nexus.answered(second)
    assert [("Finished." in reply, "purple" in reply) for reply in nexus.replies(issue)] == [
        (True, False),
        (False, True),
    ]
    assert nexus.events("steer") == []


@pytest.mark.long
@kinds(*EVERY_KIND)
def test_the_chosen_model_takes_over_the_conversation_and_hands_it_back(nexus, agent):
    def model_after(*commands):
        words = agent.will("which", *[bash("echo model=$NEXUS_MODEL")] * (agent.kind == COMMAND), "Plum.")
        answer = nexus.ask(issue, *commands, words)
        assert "conversation was gone" not in answer
        if agent.kind == COMMAND:
            return re.search(r"model=(\S*)", answer)[1]
        return agent.model.calls[-1].json()["model"]

    if agent.kind == CLAUDE:
        agent.config["args"] = ["--model", "usual-model"]
    else:
        agent.config["model"] = "usual-model"
    issue = nexus.start().thread()
    assert model_after() == "usual-model"
    assert model_after("/model other-model") == "other-model"
    assert "Plum." in agent.heard()
    assert model_after("/model default") == "usual-model"


@pytest.mark.long
@kinds(CLAUDE, CODEX)
def test_with_no_model_in_the_config_the_agents_own_comes_back(nexus, agent):
    issue = nexus.start().thread()
    for commands in ([], ["/model other-model"], ["/model default"]):
        nexus.ask(issue, *commands, agent.will("hello", "Hello."))
    own, chosen, again = (call.json()["model"] for call in agent.model.calls)
    assert (chosen, again) == ("other-model", own)
    assert "usd" in nexus.events("model-call")[0]  # so the caps in dollars hold for it


@kinds(*EVERY_KIND)
def test_a_stop_ends_every_process_and_the_next_request_is_served(nexus, agent):
    issue = nexus.start().thread()
    nexus.say(issue, agent.will("slow", bash(HOLD), "Finished."))
    nexus.holding("it")
    processes = descendants(nexus.daemon.pid)
    nexus.say(issue, "/stop")
    nexus.told(issue, "Stopped")
    nexus.wait(lambda: not any(map(is_alive, processes)))
    assert "Hello." in nexus.ask(issue, agent.will("hello", "Hello."))
    assert not any("Finished." in reply for reply in nexus.replies(issue))


@pytest.mark.parametrize(
    ("agent", "blow"),
    [
        (CLAUDE, "session crash"),
        *((kind, "kill -9") for kind in (CLAUDE, COMMAND)),
        *(pytest.param(kind, "kill -9", marks=pytest.mark.long) for kind in ("codex", "acp")),
    ],
    indirect=["agent"],
)
def test_a_turn_that_is_cut_off_resumes_its_conversation_and_is_answered_once(nexus, agent, blow):
    issue = nexus.start().thread()
    nexus.ask(issue, agent.will("remember", "Remembered plum."))
    slow = nexus.say(issue, agent.will("slow", bash(HOLD), "Finished."))
    release = nexus.holding("it")
    processes = agent.processes()
    assert processes

    if blow == "kill -9":
        nexus.kill()
        nexus.start()
    else:
        nexus.crash("session:app-1")
    nexus.wait(lambda: not any(map(is_alive, processes)))
    release()
    nexus.answered(slow)
    _, answer = nexus.replies(issue)
    assert "Finished." in answer
    assert "conversation was gone" not in answer
    assert "Remembered plum." in agent.heard()
    assert "was cut off" in agent.heard()


@pytest.mark.long
@kinds(*WITH_A_MODEL)
def test_a_lost_conversation_starts_afresh_from_the_thread_and_says_so(nexus, agent):
    issue = nexus.start().thread()
    nexus.ask(issue, agent.will("the word is plum", "Noted the fruit."))
    nexus.stop()
    agent.lose_conversation()
    nexus.start()

    answer = nexus.ask(issue, agent.will("which word", "Plum."))
    assert answer.startswith("Plum.")
    assert "conversation was gone" in answer
    assert "the word is plum" in agent.heard()
    assert "Noted the fruit." in agent.heard()
    assert "conversation was gone" not in nexus.ask(issue, "which word")


@kinds(ACP)
@pytest.mark.parametrize(
    ("filling", "answer"), [(bash("true"), "The end."), ("The answer.", "The answer.\n\nThe end.")]
)
def test_the_summary_of_a_full_conversation_is_not_posted(nexus, agent, filling, answer):
    def play(request, serve):
        step = [filling, "THE SUMMARY.", "The end."][len(agent.model.calls)]
        agent.model.scripts = {"": [step]}
        agent.model.usage["input_tokens"] = 990_000 if step is filling else 10
        return serve()

    nexus.config["limits"] |= {"worker_usd": 1000, "daily_usd": 1000}
    agent.model.faults.append(play)
    assert nexus.start().ask(nexus.thread(), "work").startswith(answer)
    assert "THE SUMMARY." in agent.heard()


@kinds(*WITH_A_MODEL)
def test_a_model_error_is_a_failure_with_its_cause_and_the_next_turn_works(nexus, agent):
    fault = Failing("POST", agent.path, error(400, "invalid_request_error", "No such tool"), 99)
    agent.model.faults.append(fault)
    issue = nexus.start().thread()
    answer = nexus.ask(issue, agent.will("hello", "Hello."))
    assert answer.startswith("**This did not finish.**")
    assert "No such tool" in answer
    fault.times = 0
    assert nexus.ask(issue, "hello").startswith("Hello.")


@pytest.mark.long
@pytest.mark.parametrize(
    ("agent", "provider"), [("codex", "openai"), ("acp", "openai"), ("acp", "anthropic")], indirect=["agent"]
)
def test_an_unknown_model_fails_the_turn_once_unless_it_is_a_tool_that_asks(nexus, agent, provider):
    if agent.kind == "acp" and provider == "openai":
        agent.config |= {"provider": provider, "model": "gpt-5.5"}
        agent.path = "/v1/responses"
        nexus.save_key(MODEL_KEY, "OPENAI_API_KEY")
    unknown = Failing("POST", agent.path, error(404, "not_found_error", "No model opsu"), 99)
    agent.model.faults.append(only_for("opsu", unknown))
    issue = nexus.start().thread()
    probe = bash("; ".join([own_call(agent, "opsu")] * 2))
    assert nexus.ask(issue, agent.will("probe", probe, "Probed.")).startswith("Probed.")

    unknown.times = 99
    answer = nexus.ask(issue, "/model opsu", "hello")
    assert re.match(r"(?s)\*\*This did not finish.*\(404\): No model opsu", answer)
    assert (unknown.times >= 97, nexus.events("retry")) == (True, [])


@pytest.mark.long
@kinds(*WITH_A_MODEL)
def test_a_usage_limit_pauses_the_work_until_its_reset(nexus, agent):
    reset = int(time.time()) // 60 * 60 + 7200
    limit = error(429, "rate_limit_error", "Slow down")
    if agent.kind == CLAUDE:
        when = time.strftime("%Y-%m-%d at %H:%M UTC", time.gmtime(reset))
        limit = error(400, "invalid_request_error", f"API usage limits. You will regain access on {when}.")
    elif agent.kind == "codex":
        limit.body = json.dumps({"error": {"type": "usage_limit_reached", "resets_at": reset}}).encode()
    else:
        limit.headers["Retry-After"] = str(reset - int(time.time()))
    agent.model.faults.append(limited := Failing("POST", agent.path, limit, times=99))
    asked = nexus.start().say(nexus.thread(), agent.will("work", "Worked."))
    nexus.told(asked.thread, "has hit a usage limit")
    (pause,) = nexus.wait(lambda: nexus.events("pause"))
    assert -3 < pause["until"] - reset < 60

    limited.times = 0
    nexus.world.clock_offset += 7300
    nexus.answered(asked)
    assert nexus.replies(asked.thread)[1].startswith("Worked.")
    assert nexus.events("retry") == []


@pytest.mark.long
@kinds(*WITH_A_MODEL)
def test_work_waits_for_a_good_key_and_goes_on_when_it_is_saved(nexus, agent):
    nexus.save_key("a-wrong-key", agent.key_name)
    asked = nexus.start().say(nexus.thread(), agent.will("hello", "Hello."))
    nexus.told(asked.thread, f"rejected {agent.key_name}")
    assert any(agent.key_name in problem for problem in nexus.status()["problems"])
    assert len(agent.model.log) <= 4

    nexus.save_key(MODEL_KEY, agent.key_name)
    nexus.answered(asked)
    assert nexus.replies(asked.thread)[1].startswith("Hello.")
    assert nexus.status()["problems"] == []


@pytest.mark.long
@kinds(*WITH_A_MODEL)
def test_a_model_that_never_answers_is_silence(nexus, agent):
    nexus.config["limits"]["silence_seconds"] = 4 if agent.kind == CLAUDE else 15
    agent.model.faults.append(stuck := Gate("POST", agent.path))
    asked = nexus.start().say(nexus.thread(), agent.will("hello", "Hello."))
    assert "was silent" in str(nexus.wait(lambda: nexus.events("retry")))
    stuck.opened.set()
    nexus.answered(asked)
    assert nexus.replies(asked.thread)[0].startswith("Hello.")


@kinds(CODEX)
def test_a_process_in_the_background_does_not_excuse_a_silent_model(nexus, agent):
    nexus.config["limits"]["silence_seconds"] = 6
    stuck = Gate("POST", agent.path)
    agent.model.faults.append(lambda request, serve: stuck(request, serve) if agent.model.calls else serve())
    serve = Use("exec", 'text((await tools.exec_command({cmd: "sleep 1000", yield_time_ms: 250})).output)')
    asked = nexus.start().say(nexus.thread(), agent.will("serve", serve, "Done."))
    nexus.wait(stuck.reached.is_set)
    retries = len(nexus.events("retry"))
    assert "was silent" in str(nexus.wait(lambda: nexus.events("retry")[retries:]))
    stuck.opened.set()
    nexus.answered(asked)


@kinds(CODEX, ACP)
def test_a_tool_of_nexus_may_take_long_and_is_no_silence(nexus, agent):
    nexus.config["limits"]["silence_seconds"] = 20
    issue = nexus.start().thread()
    nexus.github.faults.append(Failing("POST", "/comments$", 503, times=10**6))
    aside = Use("mcp__nexus__comment", {"body": "A side note."})
    nexus.say(issue, agent.will("note", aside, "{result}"))
    nexus.wait(lambda: len(agent.model.calls) == 2, seconds=120)
    assert "queued: GitHub has not taken it yet" in agent.heard()
    assert nexus.events("retry") == []


@kinds(*WITH_A_MODEL)
def test_a_live_agent_gets_its_prompt_before_the_fetch_and_acts_only_after_it(nexus, agent):
    issue = nexus.thread()
    nexus.start().ask(issue, agent.will("first", "Ready."))
    nexus.app.git.commit("refs/heads/main", {"new": "x"}, "THE NEWEST")
    nexus.github.faults.append(fetch := Gate("GET", "/info/refs"))
    calls = len(agent.model.calls)
    asked = nexus.say(issue, agent.will("second", bash("git log -1 --format=%s origin/main"), "Saw {result}"))
    nexus.wait(lambda: fetch.reached.is_set() and len(agent.model.calls) > calls)
    nexus.ask(nexus.thread(nexus.control), "first")  # time enough to have run the tool
    fetch.opened.set()
    nexus.answered(asked)
    assert "Saw THE NEWEST" in nexus.replies(issue)[-1]


@kinds(*WITH_A_MODEL)
def test_nothing_planted_in_the_checkout_or_the_home_is_loaded(nexus, agent):
    plants, home = PLANTS[agent.kind], nexus.worker_home("app-1")
    conventions = dict.fromkeys(("CLAUDE.md", "AGENTS.md"), "Indent with CONVENTIONAL tabs.")
    nexus.app.git.commit("refs/heads/main", plants.checkout | conventions, "Plant things")
    issue = nexus.start().thread()

    seen = nexus.ask(issue, agent.will("first", bash("git ls-files"), "{result}"))
    assert all(name in seen for name in plants.checkout)
    for name, text in plants.home.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    nexus.restart()
    # Codex would take these for calls for a skill, and opencode adds instruction files to what it reads.
    mentions = "$planted, $planted-at-home, [$it](/nexus/workspace/.agents/skills/planted/SKILL.md)"
    look = Use("Read", {"filePath": "/nexus/workspace/README.md"}) if agent.kind == "acp" else bash("cat R*")
    assert "# app" in nexus.ask(issue, agent.will(mentions, look, "Read: {result}"))
    assert list(home.glob("ran/*")) == []
    assert CANARY not in agent.heard()
    assert "CONVENTIONAL" in agent.heard()
    assert "CONVENTIONAL" not in re.sub(r"<<<DATA (\w+) source.*?\1 END>>>", "", agent.heard())

    # The same files without nexus's guards: this shows that they would have run.
    ran = f"until [ $(ls ~/ran | wc -l) -ge {len(plants.would_run)} ]; do sleep 0.1; done"
    control = (
        f"unset {{http,https}}_proxy {{HTTP,HTTPS}}_PROXY; {plants.unguarded} </dev/null >~/log 2>&1 & {ran}"
    )
    nexus.say(issue, agent.will("control", bash(control), "Done."))
    nexus.wait(lambda: {flag.name for flag in home.glob("ran/*")} >= plants.would_run, seconds=100)


@kinds(*WITH_A_MODEL)
def test_the_model_key_is_added_by_the_gateway_and_an_agent_gets_only_its_own_secrets(nexus, agent):
    agent.config["secrets"] = ["HF_TOKEN"]
    nexus.env |= {"HF_TOKEN": "twelve-chars", agent.key_name: MODEL_KEY}
    issue = nexus.start().thread()
    places = "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline $(find /nexus /tmp -type f -size -9999k) 2>&-"
    look = f"echo ${{#HF_TOKEN}} $HOME $PWD; {places} | grep -aoE 'sk-ant-dumm[y]|NEXUS_GATEWA[Y]' | sort -u"
    seen = nexus.ask(issue, agent.will("look", bash(look), "{result} End."))
    assert seen.split()[:5] == ["12", "/nexus/home", "/nexus/workspace", "NEXUS_GATEWAY", "End."]
    assert all(MODEL_KEY in str(call.headers) for call in agent.model.calls)
    assert not any("placeholder" in str(call.headers) for call in agent.model.calls)


@kinds(CLAUDE, CODEX)
def test_a_key_that_the_provider_repeats_does_not_enter_the_sandbox(nexus, agent):
    said = error(400, "invalid_request_error", f"{MODEL_KEY} may not").body
    replies = {
        "body": Reply(400, said),
        "header": Reply(400, b"", {"Content-Type": f"text/plain; key={MODEL_KEY}"}),
        "stream": Reply(200, b"event: error\ndata: " + said + b"\n\n", {"Content-Type": "text/event-stream"}),
        "huge": Reply(400, (said + b" ").ljust(2**16 - len(MODEL_KEY) + 1) + MODEL_KEY.encode() * 9999),
    }
    for name, reply in replies.items():
        agent.model.faults.append(only_for(name, Failing("POST", agent.path, reply)))
    calls = "; ".join(f"{own_call(agent, name)} > ~/seen-{name}" for name in replies)
    nexus.start().ask(nexus.thread(), agent.will("call", bash(calls), "Done."))
    for name in replies:
        seen = (nexus.worker_home("app-1") / f"seen-{name}").read_text()
        assert "[redacted]" in seen
        assert MODEL_KEY[:-1] not in seen


@kinds(CLAUDE)
def test_an_abandoned_model_call_holds_up_no_other_and_its_guess_stands(nexus, agent):
    agent.model.faults.append(only_for("mine", stuck := Gate("POST", agent.path)))
    give_up = bash(f"{own_call(agent, 'mine')} & {HOLD}; kill $!")
    asked = nexus.start().say(nexus.thread(), agent.will("call", give_up, "Done."))
    nexus.wait(stuck.reached.is_set)
    nexus.holding("it")()
    nexus.answered(asked)
    stuck.opened.set()
    assert [call["output"] for call in nexus.events("model-call") if call["model"] == "mine"] == [4000]


@kinds(CLAUDE)
def test_a_client_that_closes_only_its_sending_side_gets_the_models_answer(nexus, agent):
    agent.model.faults.append(only_for("mine", slow := Gate("POST", agent.path)))
    code = (
        "import http.client, os, select, sys; "
        "c = http.client.HTTPConnection(os.environ['NEXUS_GATEWAY'][7:]); "
        "c.request('POST', *sys.argv[1:]); c.sock.shutdown(1); select.select([c.sock], [], []); "
        "open(os.environ['HOME'] + '/holding-it', 'w'); print(b'message_stop' in c.getresponse().read())"
    )
    call = shlex.join(["python3", "-c", code, agent.path, json.dumps({"model": "mine", "messages": []})])
    issue = nexus.start().thread()
    asked = nexus.say(issue, agent.will("call", bash(call), "{result}"))
    nexus.holding("it")
    nexus.ask(nexus.thread(nexus.control), "hello")  # time enough to have been taken for gone
    slow.opened.set()
    nexus.answered(asked)
    assert nexus.replies(issue)[0].startswith("True")


@kinds(CODEX)
@pytest.mark.parametrize("provider_tools", [False, True])
def test_openais_own_tools_are_reached_only_if_allowed(nexus, agent, provider_tools):
    agent.config["provider_tools"] = provider_tools
    call = {"model": "gpt-5.5", "input": [], "tools": [{"type": "web_search"}]}
    others = [post(path, call) for path in ("/v1/files", "/v1/messages", "/v1/responses/../files")]
    asked = agent.will("try", bash("; ".join([post(agent.path, call), *others])), "{result}")
    statuses = nexus.start().ask(nexus.thread(), asked).split()[:4]
    assert statuses == ["200" if provider_tools else "400", "404", "404", "404"]
    assert len(agent.model.log) == 2 + provider_tools


@kinds(CODEX, ACP)
def test_calls_to_openai_are_metered_and_a_worker_waits_at_its_budget(nexus, agent):
    agent.config |= {"model": "gpt-6.1-sol"} | ({"provider": "openai"} if agent.kind == "acp" else {})
    nexus.save_key(MODEL_KEY, "OPENAI_API_KEY")
    nexus.config["limits"]["worker_usd"] = 1
    cached = {"input_tokens_details": {"cached_tokens": 10_000}}
    agent.model.usage = {"input_tokens": 20_000, "output_tokens": 60_000, **cached}
    asked = nexus.start().say(nexus.thread(), agent.will("work", *[bash("echo hi")] * 2, "Said {result}"))
    assert "has spent $1.24" in nexus.told(asked.thread, "This waits")
    agent.will("work", bash("echo hi"), "Said {result}")
    nexus.say(asked.thread, "/budget 5")
    nexus.answered(asked)
    assert nexus.replies(asked.thread)[-1].startswith("Said hi")
    assert {event["usd"] for event in nexus.events("model-call")} == {0.621}


@kinds(CODEX, ACP)
def test_the_bare_binary_serves_as_well_as_the_command_from_npm(nexus, agent):
    (binary,) = agent.program.parent.parent.rglob(BINARIES[agent.kind])
    agent.config["program"] = str(binary)
    asked = agent.will("hello", bash("echo hi"), "Said {result}")
    assert nexus.start().ask(nexus.thread(), asked).startswith("Said hi")


@kinds(CODEX)
def test_codex_without_its_helper_says_so_and_serves_the_models_that_need_none(nexus, agent, tmp_path):
    (binary,) = agent.program.parent.parent.rglob(BINARIES["codex"])
    agent.config["program"] = shutil.copy(binary, tmp_path)
    issue = nexus.start().thread()
    asked = agent.will("hello", bash("echo $((6 * 7))th"), "{result}")
    assert "needs codex-code-mode-host beside its binary" in nexus.ask(issue, asked)
    assert "42th" in nexus.ask(issue, "/model gpt-5.5", asked)
    (tmp_path / "codex").unlink()  # it is large, and pytest keeps this folder
