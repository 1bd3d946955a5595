"""The pure parts of budgets, pauses, pacing and the disk."""

import json
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nexus import disk
from nexus.agents import setbacks
from nexus.agents.claude_failure import reset_time
from nexus.policy import budget, pacing, prices
from nexus.policy.budget import Caps, Day, Purse
from nexus.policy.pauses import after_failure
from nexus.policy.prices import Usage
from nexus.policy.redaction import SHAPES
from nexus.sandbox.relay import Setback
from nexus.sandbox.usage import MessagesTally, ResponsesTally

amounts = st.integers(0, 100 * budget.MICRO)


def at(text):
    return datetime.fromisoformat(text).timestamp()


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(1, 3 * budget.MICRO)), max_size=200))
def test_no_call_starts_once_a_cap_is_reached_and_no_share_is_promised_twice(calls):
    caps, purses = Caps(10 * budget.MICRO, 25 * budget.MICRO), [Purse()] * 8
    for worker, cost in calls:
        spent = sum(purse.spent for purse in purses)
        others = sum(max(purse.reserved, 0) for other, purse in enumerate(purses) if other != worker)
        outcome = budget.reserve(purses[worker], "usd", caps, Day(spent, others))
        if isinstance(outcome, Purse):
            assert (outcome.spent < caps.worker, spent < caps.day) == (True, True)
            assert outcome == purses[worker] or spent + others + outcome.reserved <= caps.day
            purses[worker] = budget.charge(outcome, cost)


@given(amounts, amounts, amounts, st.integers(1, 50))
def test_a_grant_lets_the_worker_spend_that_much_whatever_held_it(spent, today, others, dollars):
    caps, day = Caps(10 * budget.MICRO, 50 * budget.MICRO), Day(today, others)
    granted = budget.grant(Purse(spent), "usd", caps, dollars)
    assert isinstance(
        budget.reserve(budget.charge(granted, dollars * budget.MICRO - 1), "usd", caps, day), Purse
    )
    if spent >= caps.worker or today >= caps.day:
        assert budget.reserve(budget.charge(granted, dollars * budget.MICRO), "usd", caps, day) in (
            "worker",
            "day",
        )


@pytest.mark.parametrize(
    ("model", "like"),
    [
        ("claude-haiku-4-5-20251001", "claude-haiku-4-5"),
        ("claude-opus-5-6[1m]", "claude-opus-5-6"),
        ("claude-opus-4-20250514", "claude-opus-4"),
        ("claude-sonnet-9", "claude-sonnet-4-6"),
        ("claude-novel-1", "claude-fable-5"),
        ("openai/gpt-5.5-2026-01-31", "gpt-5.5"),
        ("gpt-6.3-astra", "gpt-6-astra"),
        ("gpt-7-luna-pro", "gpt-5.6-luna"),
        ("gpt-5.4-pro", "gpt-5.5-pro"),
        ("gpt-7", "gpt-6-astra"),
        ("gpt-oss-120b", None),
        ("local-model", None),
    ],
)
def test_a_models_price(model, like):
    assert prices.price(model) == (prices.PRICES | prices.OPENAI_PRICES).get(like)


START = {"type": "message_start", "message": {"model": "m", "usage": {"input_tokens": 7, "output_tokens": 1}}}
TEXT = {"type": "content_block_delta", "delta": {"text": '"usage": {"output_tokens": 0}'}}
DELTA = {"type": "message_delta", "usage": {"output_tokens": 9, "input_tokens": None}}


def stream(*events):
    return "".join(f"event: x\r\ndata: {json.dumps(event)}\r\n\r\n" for event in events).encode()


@pytest.mark.parametrize("chunk", [1, 10, 10_000])
@pytest.mark.parametrize(
    ("status", "kind", "body", "usage"),
    [
        (200, "text/event-stream", stream(START, TEXT, DELTA), Usage(7, 9)),
        (200, "text/event-stream", stream(START, TEXT), Usage(7, 4000)),
        (200, "application/json", json.dumps(START["message"], indent=1).encode(), Usage(7, 1)),
        (200, "application/json", b"{}", Usage(3, 4000)),
        (529, "application/json", b"{}", Usage()),
    ],
    ids=["whole", "cut off", "not streamed", "unstated", "refused"],
)
def test_usage_is_read_from_the_response_or_else_guessed(chunk, status, kind, body, usage):
    tally = MessagesTally(b'{"model": "m"}')
    tally.begin(status, kind)
    for start in range(0, len(body), chunk):
        tally.feed(body[start : start + chunk])
    tally.end()
    assert tally.usage == usage


BEGUN = b'data: {"type": "response.created", "response": {"status": "in_progress", "usage": null}}\n\n'
RESPONSE = (
    b'{"model": "m-1", "status": "incomplete", "service_tier": "priority", "usage": {"input_tokens": 100, '
    b'"input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}, "output_tokens": 7}}'
)
STATED = prices.Usage(10, 7, 60, 30, fast=True)


@pytest.mark.parametrize(
    ("kind", "body", "usage"),
    [
        ("text/event-stream", BEGUN + b'data: {"response": ' + RESPONSE + b"}\n\n", STATED),
        ("application/json", RESPONSE, STATED),
        ("text/event-stream", BEGUN, prices.Usage(3, 4000)),
    ],
    ids=["whole", "not streamed", "cut off"],
)
def test_openais_usage_is_read_or_else_guessed(kind, body, usage):
    tally = ResponsesTally(b'{"model": "m"}')
    tally.begin(200, kind)
    tally.feed(body)
    tally.end()
    assert tally.usage == usage


@pytest.mark.parametrize(
    ("setback", "failing_for", "verdict"),
    [
        (Setback(429, b"{}", "2"), 0, ("limit", 1002, False)),
        (Setback(429, b"{}", "2"), 200, ("limit", 1002, True)),
        (Setback(429, b"{}", "600"), 0, ("limit", 1600, True)),
        (Setback(429, b"\xff", "soon"), 0, ("limit", None, False)),
        (
            Setback(429, b'{"error": {"type": "usage_limit_reached", "resets_at": 1005}}'),
            0,
            ("limit", 1005, True),
        ),
        (Setback(429, b'{"error": {"code": "insufficient_quota"}}'), 0, ("login", None, True)),
        (Setback(400, b'{"error": {"message": "Your credit balance is too low"}}'), 0, ("login", None, True)),
        (Setback(400, b'{"error": {"message": "Too long"}}'), 200, ("TurnFailed", None, False)),
        (Setback(529, b"<html>"), 0, ("TurnBroke", None, False)),
        (Setback(502, b""), 200, ("TurnBroke", None, True)),
    ],
)
def test_what_a_refused_model_call_means(setback, failing_for, verdict):
    failure, is_final = setbacks.judge(setback, since=1000 - failing_for, now=1000)
    kind = getattr(failure, "kind", type(failure).__name__)
    assert (kind, getattr(failure, "resets_at", None), is_final) == verdict


@pytest.mark.parametrize(
    ("text", "reset"),
    [
        ("You've hit your limit · resets 11pm (America/Anchorage)", "2026-12-31T08:00Z"),
        ("resets 8:30am (Asia/Tokyo)", "2026-12-30T23:30Z"),
        ("Your limit will reset at 12am (UTC).", "2026-12-31T00:00Z"),
        ("resets 12pm (UTC)", "2026-12-31T12:00Z"),
        ("resets 7:45pm (UTC)", "2026-12-30T19:45Z"),
        ("resets Jan 2, 10:59am (America/New_York)", "2027-01-02T15:59Z"),
        ("Claude AI usage limit reached|1798800000", "2027-01-01T10:40Z"),
        ("You will regain access on 2027-02-01 at 00:00 UTC.", "2027-02-01T00:00Z"),
        *(
            (text, None)
            for text in ("resets 3pm (Mars/Base)", "resets Feb 31, 3pm (UTC)", "resets 3pm (Asia)", "")
        ),
    ],
)
def test_a_reset_time(text, reset):
    assert reset_time(text, now=at("2026-12-30T20:00Z")) == (reset and at(reset))


def test_a_pause_is_told_once_and_tried_ever_less_often():
    pause, now, waits, told = None, 0, [], []
    for _ in range(14):
        pause, is_news = after_failure(pause, "claude", "login", "no", "key", None, now)
        assert after_failure(pause, "claude", "login", "no", "key", None, now + 1) == (pause, False)
        waits, told, now = [*waits, pause.until - now], [*told, is_news], pause.until
    assert (waits[:3], waits[-1], told) == ([10, 20, 40], 4 * 3600, [True] + [False] * 13)
    assert after_failure(pause, "claude", "login", "no", "another key", None, now)[1]
    assert after_failure(pause, "claude", "login", "no", "key", None, now + 86_400)[1]


def test_paced_writes_stay_within_githubs_limits_and_asides_yield():
    sent, now = [], 0
    while now < 3 * 3600:
        now += pacing.seconds_to_wait([then for then in sent if then > now - 3600], now, "first")
        sent.insert(0, now)
    for span, most in ((60, 70), (3600, 450)):
        assert max(sum(start <= then <= start + span for then in sent) for start in set(sent)) == most
    busy = list(range(3500, 0, -10))
    for sent, waiting in (
        (busy, ["aside", "progress"]),
        (busy[:200], ["progress"]),
        ([3500] * 25, ["progress"]),
    ):
        assert [
            rank for rank in ("first", "aside", "progress") if pacing.seconds_to_wait(sent, 3500, rank)
        ] == waiting


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("/home/a/db", "nfs4"),
        ("/home/a/local disk/db", None),
        ("/homework/db", None),
        ("/mnt/db", "fuse.sshfs"),
    ],
)
def test_the_file_system_that_holds_a_path(path, kind):
    mounts = [
        ("/", "ext4"),
        ("/home", "autofs"),
        ("/home", "nfs4"),
        (r"/home/a/local\040disk", "xfs"),
        ("/mnt", "fuse.sshfs"),
    ]
    mountinfo = "".join(f"1 0 0:1 / {place} rw shared:1 - {kind} source rw\n" for place, kind in mounts)
    assert disk.network_file_system(Path(path), mountinfo) == kind


def test_secrets_are_taken_out_of_a_cause_and_ordinary_words_are_not():
    for secret in ("sk-ant-api03-" + "a" * 40, "ghs_12_" + "b.-" * 100, "github_pat_" + "c" * 60):
        assert SHAPES.clean(f"bad key {secret} here") == "bad key [redacted] here"
    assert SHAPES.clean(text := "task-runner-configuration-file at " + "a1" * 20) == text
