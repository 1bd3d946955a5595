"""Each actor is crashed while it holds a directive, which must still be answered once."""

import re

import pytest

from support.harness import COMMIT, PUBLISH, Gate

pytestmark = pytest.mark.long

# Where GitHub holds its answer, so that the crash finds the actor in the middle of the job.
IN_HAND = {
    "poller": ("GET", r"/app/issues/comments$"),
    "filter": ("POST", "/graphql"),
    "publisher": ("POST", r"/issues/1/comments$"),
    "minter": ("POST", "/access_tokens"),
}
ASIDE = 'tool: comment {"body": "An aside."}'


def assert_respawned(nexus, actor):
    (event,) = nexus.wait(lambda: nexus.events("respawn", agent=actor))
    assert event["cause"] == "RuntimeError: planted crash"
    nexus.wait(lambda: re.search(rf"WARN \w+ {actor} respawned: RuntimeError: planted crash", nexus.alerts()))
    assert {"name": actor, "state": "running", "restarts": 1} in nexus.status()["actors"]


def assert_answered_once(nexus, asked):
    nexus.answered(asked)
    nexus.ask(asked.thread, "/help")
    assert [reply[:4] for reply in nexus.replies(asked.thread)] == ["An a", "did:", "Writ"]
    assert len(nexus.pulls()) == 1
    nexus.stop()
    assert [event["seq"] for event in nexus.events()] == list(range(1, len(nexus.events()) + 1))
    assert len(nexus.events("directive")) == len(nexus.events("wrap-up")) == 2


@pytest.mark.parametrize("actor", IN_HAND)
def test_an_actor_crashed_in_the_middle_of_a_request(nexus, actor):
    nexus.start()
    nexus.github.faults.append(gate := Gate(*IN_HAND[actor], after=True))
    if actor == "minter":
        nexus.github.tokens.clear()
    asked = nexus.say(nexus.thread(), ASIDE, COMMIT, PUBLISH)
    nexus.wait(gate.reached.is_set)
    nexus.crash(actor)
    gate.opened.set()

    assert_respawned(nexus, actor)
    assert_answered_once(nexus, asked)
    assert len(nexus.prompts()) == 1


@pytest.mark.parametrize(
    ("actor", "runs"),
    [
        *((actor, 1) for actor in ("audit", "control", "dispatcher", "github", "intake")),
        *((actor, 2) for actor in ("session:app-1", "sessions", "work")),
    ],
)
def test_an_actor_or_supervisor_crashed_in_the_middle_of_a_turn(nexus, actor, runs):
    nexus.start()
    asked = nexus.say(nexus.thread(), ASIDE, COMMIT, PUBLISH, "hold: it")
    release = nexus.holding("it")
    nexus.crash(actor)
    assert_respawned(nexus, actor)
    release()

    assert_answered_once(nexus, asked)
    assert len(nexus.prompts()) == runs
    assert ("was cut off" in nexus.prompts()[-1]) is (runs == 2)


def test_a_session_that_keeps_crashing_fails_alone_and_says_so(nexus):
    nexus.start()
    doomed, spared = nexus.say(nexus.thread(), "hold: a"), nexus.say(nexus.thread(), "hold: b")
    release, _ = nexus.holding("b"), nexus.holding("a")
    for _ in range(5):
        nexus.crash("session:app-1")
    nexus.answered(doomed)
    assert (
        "nexus kept crashing on this request (RuntimeError: planted crash)" in nexus.replies(doomed.thread)[0]
    )

    release()
    nexus.answered(spared)
    assert len(nexus.prompts("app-2")) == 1
    assert "fresh start" in nexus.ask(doomed.thread, "fresh start")


def test_a_crash_loop_escalates_to_the_parent(nexus):
    nexus.start()
    for _ in range(9):
        nexus.crash("filter")
    (event,) = nexus.wait(lambda: nexus.events("respawn", agent="intake"))
    assert event["cause"] == "GaveUp: intake gave up on filter: RuntimeError: planted crash"
    assert "did:" in nexus.ask(nexus.thread(), "hello")


def test_a_torn_line_in_the_action_log_is_written_again_whole(nexus):
    nexus.start().kill()
    before = nexus.events()
    with nexus.state.action_log.open("a") as log:
        log.write('{"ts": "torn')
    nexus.start().stop()
    assert nexus.events()[: len(before)] == before
    assert [event["seq"] for event in nexus.events()] == list(range(1, len(nexus.events()) + 1))
    assert len(nexus.events("start")) == 2
