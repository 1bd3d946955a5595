"""Agents that misbehave, and accounts that cannot be used."""

import re
import shutil
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from nexus.sim.model import error
from support.harness import MODEL_KEY, SUPPORT, Failing, bash, descendants

pytestmark = pytest.mark.long

FAILED = "**This did not finish.**"


@pytest.fixture
def unruly(nexus):
    nexus.use_unruly()
    return nexus


@pytest.mark.parametrize(
    ("acts", "attempts", "reply"),
    [
        ("crash answer", 2, "Answered."),
        ("overloaded answer", 2, "Answered."),
        ("silence answer", 2, "Answered."),
        ("long-tool=5", 1, "Answered."),
        ("mention-limits", 1, "Your code hit the usage limit"),
        ("crash", 3, r"\*\*This did not.*status 139.*the runtime aborted.*tried 3 times"),
        ("quit quit silence", 3, r"\*\*This did not.*silent for 2 s"),
        ("unreadable-result", 1, r"\*\*This did not.*result cannot be read"),
        ("dressed-error", 1, r"\*\*This did not.*the real cause, with \[redacted\]"),
        ("dressed-api-error", 1, r"\*\*This did not.*API Error: 400"),
    ],
)
def test_trouble_ends_in_a_bounded_retry_or_one_reply_with_the_cause(unruly, acts, attempts, reply):
    unruly.config["limits"]["silence_seconds"] = 2
    unruly.start()
    issue = unruly.thread(unruly.control)
    unruly.say(issue, acts)
    assert unruly.ask(issue, "answer").startswith("Answered.")
    assert len(unruly.replies(issue)) == 2
    assert re.match(reply, unruly.replies(issue)[0], re.S)
    assert len(unruly.prompts()) == attempts + 1
    assert unruly.events("pause") == []


def test_huge_lines_are_survived_and_an_unread_result_is_no_success(unruly):
    issue = unruly.start().thread(unruly.control)
    assert unruly.ask(issue, "noise=20").startswith("Answered.")
    assert unruly.ask(issue, "noise=70").startswith("Answered.")
    assert re.match(r"\*\*This did not.*over 64 MB", unruly.ask(issue, "huge-result"), re.S)


def test_a_hang_after_the_result_delays_nothing_and_leaves_no_process(unruly):
    unruly.config["limits"] |= {"silence_seconds": 2, "idle_seconds": 2}
    issue = unruly.start().thread(unruly.control)
    assert unruly.ask(issue, "answer-and-hang").startswith("Answered.")
    assert unruly.ask(issue, "x" * 60_000, "answer-and-hang answer-and-hang").startswith("Answered.")
    unruly.wait(lambda: descendants(unruly.daemon.pid) == [])


def test_a_command_that_leaves_a_child_behind_is_answered_and_one_that_hangs_meets_the_time_limit(nexus):
    nexus.config["limits"]["turn_seconds"] = 3
    issue = nexus.start().thread(nexus.control)
    assert nexus.ask(issue, "sh: setsid sleep 1000 &", "left").startswith("did: left")
    answer = nexus.ask(issue, "looks done", "hold: it")
    assert answer.startswith(FAILED)
    assert "limit of 3 s" in answer
    assert descendants(nexus.daemon.pid) == []


def test_real_claude_is_not_silent_while_its_tool_works(nexus, model):
    nexus.config["limits"]["silence_seconds"] = 4
    model.scripts = {"slow": [bash("sleep 6; echo $BASH_MAX_TIMEOUT_MS"), "{result}"]}
    assert nexus.start().ask(nexus.thread(nexus.control), "slow").startswith("43200000")
    assert nexus.events("retry") == []


def test_a_subscription_limit_pauses_all_workers_tells_once_and_resumes_at_the_reset(nexus, model):
    nexus.save_key(MODEL_KEY, "CLAUDE_CODE_OAUTH_TOKEN")
    reset = int(time.time()) // 60 * 60 + 7200
    limit = error(429, "rate_limit_error", "limit")
    for name, value in {"status": "rejected", "reset": reset, "representative-claim": "five_hour"}.items():
        limit.headers[f"anthropic-ratelimit-unified-{name}"] = str(value)
    model.scripts = {"work": ["Worked."]}
    model.faults.append(limited := Failing("POST", "/v1/messages", limit, times=10**6))
    nexus.start()
    asked = [nexus.say(nexus.thread(nexus.control), "work") for _ in range(2)]
    nexus.wait(lambda: list(nexus.waits_for().values()) == ["a usage limit"] * 2)

    calls = len(model.log)
    nexus.restart()
    asked.append(nexus.say(nexus.thread(nexus.control), "work"))
    nexus.wait(lambda: list(nexus.waits_for().values()) == ["a usage limit"] * 3)
    until = f"{datetime.fromtimestamp(reset, ZoneInfo('UTC')):%Y-%m-%d %H:%M}"
    assert f"paused until {until}" in nexus.status()["problems"][0]
    assert len(model.log) == calls

    limited.times = 0
    nexus.world.clock_offset += 7205
    for comment in asked:
        nexus.answered(comment)
    replies = sorted(reply for comment in asked for reply in nexus.replies(comment.thread))
    assert [reply[:7] for reply in replies] == ["**The a", *["Worked."] * 3]
    assert until in replies[0]
    assert (nexus.alerts().count("is paused"), nexus.events("retry"), nexus.status()["problems"]) == (
        1,
        [],
        [],
    )


def test_a_reset_time_in_another_zone_is_understood(unruly):
    reset = datetime.fromtimestamp(time.time() + 4 * 3600, ZoneInfo("Pacific/Auckland")).replace(second=0)
    asked = unruly.start().say(unruly.thread(unruly.control), f"limit={reset:%I:%M%p} answer".lower())
    (pause,) = unruly.wait(lambda: unruly.events("pause"))
    assert abs(pause["until"] - reset.timestamp()) < 3
    assert unruly.told(asked.thread, "usage limit").endswith("reply `/resume`")
    assert "tried again now" in unruly.ask(unruly.thread(unruly.control), "/resume")
    unruly.answered(asked)


def test_three_workers_that_are_logged_out_raise_one_alert_and_then_go_on(unruly):
    (account := unruly.folder / "account").mkdir()
    unruly.config["sandbox"] = {"read_paths": [str(account)]}
    unruly.start()
    asked = [unruly.say(unruly.thread(unruly.control), f"logged-out={account}/login") for _ in range(3)]
    for pauses in (1, 2, 3):
        unruly.wait(lambda pauses=pauses: len(unruly.events("pause")) >= pauses)
        unruly.wait(lambda: list(unruly.waits_for().values()) == ["a login"] * 3)
        if pauses == 3:
            (account / "login").touch()
        unruly.world.clock_offset += 1000
    for comment in asked:
        unruly.answered(comment)
    replies = sorted(reply for comment in asked for reply in unruly.replies(comment.thread))
    assert [reply[:9] for reply in replies] == ["**The age", *["Answered."] * 3]
    assert (unruly.alerts().count("Not logged in"), unruly.events("retry")) == (1, [])


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("Your credit balance is too low", "login"),
        (
            "You have reached your API usage limits. You will regain access on 2099-02-01 at 00:00 UTC.",
            "limit",
        ),
    ],
)
def test_an_account_without_money_pauses_too(nexus, model, message, kind):
    model.faults.append(Failing("POST", "/v1/messages", error(400, "invalid_request_error", message), 99))
    nexus.start().say(nexus.thread(nexus.control), "hello")
    assert nexus.wait(lambda: nexus.events("pause"))[0]["kind"] == kind


def test_work_waits_for_a_missing_key(nexus, model):
    model.scripts = {"hello": ["Hello."]}
    nexus.save_key("")
    asked = nexus.start().say(nexus.thread(), "hello")
    nexus.told(asked.thread, "no model key")
    nexus.save_key(MODEL_KEY)
    nexus.answered(asked)
    assert nexus.replies(asked.thread)[1].startswith("Hello.")


@pytest.fixture
def unruly_codex(nexus):
    program = nexus.folder / "node_modules/@openai/codex/vendor/any/bin/codex"
    program.parent.mkdir(parents=True)
    shutil.copy(SUPPORT / "unruly_codex.py", program)
    nexus.config["agent"] = "codex"
    nexus.config["agents"]["codex"] = {"kind": "codex", "program": str(program), "api_url": nexus.github.url}
    nexus.save_key(MODEL_KEY, "OPENAI_API_KEY")
    return nexus.start()


@pytest.mark.parametrize(
    ("act", "answers"),
    [
        ("refuse-steer", ["The first answer.", "Answered more."]),
        ("drop-steer", ["The first answer.\n\nAnswered more."]),
    ],
)
def test_a_steer_that_meets_the_end_of_codexs_turn_is_answered_once(unruly_codex, act, answers):
    issue = unruly_codex.thread()
    unruly_codex.say(issue, act)
    unruly_codex.holding("it")
    unruly_codex.ask(issue, "more")
    assert [re.match(r"(?s)[\w\s.]*\.", reply)[0] for reply in unruly_codex.replies(issue)] == answers


def test_only_codexs_answer_is_posted_and_its_failures_are_told_apart(unruly_codex):
    issue = unruly_codex.thread()
    for act, reply in (
        ("narrate", "Answered."),
        ("noise", "Answered."),
        ("huge-answer", r"\*\*This did not.*over 64 MB"),
        ("crash", r"\*\*This did not.*status 1.*the runtime aborted.*tried 3 times"),
    ):
        assert re.match(reply, unruly_codex.ask(issue, act), re.S)
    unruly_codex.say(issue, "used-up")
    assert "Quota" in unruly_codex.told(issue, "has hit a usage limit")


def test_a_script_with_no_binary_near_it_is_named_at_the_start(nexus):
    script = nexus.folder / "codex"
    script.write_text("#!/bin/sh\n")
    script.chmod(0o755)
    nexus.config |= {"agent": "codex", "agents": {"codex": {"kind": "codex", "program": str(script)}}}
    assert "set `program` to the binary" in nexus.start().wait(lambda: nexus.status()["problems"])[0]
