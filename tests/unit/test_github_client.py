import json
import time

import anyio
import anyio.lowlevel
import pytest

from nexus.github.auth import Clock
from nexus.github.endpoints import Endpoints
from nexus.github.errors import Broken, RateLimited, Refused, Unauthorized, decipher
from nexus.github.gate import Gate
from nexus.logs import Alerts


@pytest.mark.parametrize(
    ("api", "graphql", "git"),
    [
        ("https://api.github.com", "https://api.github.com/graphql", "https://github.com/o/r.git"),
        (
            "https://api.corp.example/api/v3",
            "https://api.corp.example/api/graphql",
            "https://api.corp.example/o/r.git",
        ),
        ("https://api.sub.ghe.com", "https://api.sub.ghe.com/graphql", "https://sub.ghe.com/o/r.git"),
    ],
)
def test_addresses_follow_from_the_api_url(api, graphql, git):
    endpoints = Endpoints.from_api_url(api)
    assert (endpoints.graphql, endpoints.git_url("o/r")) == (graphql, git)


@pytest.mark.parametrize(
    ("status", "headers", "body", "seconds"),
    [
        (429, {"retry-after": "7"}, b"", 7),
        (403, {"retry-after": "7", "x-ratelimit-remaining": "0", "x-ratelimit-reset": "2000"}, b"{}", 7),
        (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1030"}, b"{}", 31),
        (403, {"x-ratelimit-remaining": "9"}, b'{"message": "You have exceeded a secondary rate limit"}', 60),
        (429, {"retry-after": "soon"}, b"<html>", 60),
    ],
)
def test_a_rate_limit_in_any_form_says_how_long_to_wait(status, headers, body, seconds):
    error = decipher(status, headers, body, now=1000)
    assert isinstance(error, RateLimited)
    assert error.seconds == seconds


SPENT = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1030"}
TOO_QUICK = {"errors": [{"type": "UNPROCESSABLE", "message": "was submitted too quickly"}]}


@pytest.mark.parametrize(
    ("quota", "status", "headers", "body", "limit", "seconds"),
    [
        ("REST", 429, SPENT, {}, "REST", 31),
        ("REST", 403, {}, {"message": "You have triggered an abuse detection mechanism."}, "secondary", 60),
        ("REST", 403, {"retry-after": "Thu, 01 Jan 1970 00:17:00 GMT"}, {}, "secondary", 21),
        ("REST", 403, {}, {"message": "secondary rate limit: blocked from content creation"}, "content", 60),
        ("REST", 422, {}, TOO_QUICK, "content", 60),
        ("GraphQL", 200, {}, TOO_QUICK, "content", 60),
        ("GraphQL", 200, SPENT, {"errors": [{"type": "RATE_LIMITED"}]}, "GraphQL", 31),
        (
            "GraphQL",
            200,
            SPENT,
            {"errors": [{"type": "RATE_LIMIT", "code": "graphql_rate_limit"}]},
            "GraphQL",
            31,
        ),
        ("GraphQL", 200, {}, {"errors": [{"message": "exceeded a secondary rate limit"}]}, "secondary", 60),
        ("GraphQL", 403, {"retry-after": "5"}, {"message": "secondary rate limit"}, "secondary", 5),
    ],
)
def test_which_limit_it_is(quota, status, headers, body, limit, seconds):
    error = decipher(status, headers, json.dumps(body).encode(), 1000, quota)
    assert (error.limit, error.seconds) == (limit, seconds)


def test_a_limit_without_a_time_backs_off_within_one_episode(monkeypatch, caplog):
    now = [1000.0]
    monkeypatch.setattr(time, "time", lambda: now[0])
    gate, waits = Gate(Clock(), Alerts(), [], lambda holds: anyio.lowlevel.checkpoint()), []
    for episode_ends in (False, False, True, False):
        for _ in range(3):  # refusals of requests that were sent together
            anyio.run(gate.close, 1, RateLimited(None))
        gate.check(2, ["secondary"])
        with pytest.raises(RateLimited) as held:
            gate.check(1, ["REST", "secondary"])
        waits.append(held.value.seconds)
        now[0] += held.value.seconds
        if episode_ends:
            gate.passed(1, ["secondary"])
    assert (waits, caplog.text.count("WARN github")) == ([60, 120, 240, 60], 2)


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (200, Broken),
        (304, type(None)),
        (401, Unauthorized),
        (403, Refused),
        (422, Refused),
        (502, Broken),
    ],
)
def test_other_statuses(status, kind):
    assert type(decipher(status, {}, b"\xff", now=0)) is kind


def test_a_missing_permission_is_named():
    body = b'{"message": "Resource not accessible by integration"}'
    assert "needs issues=write" in str(
        decipher(403, {"x-accepted-github-permissions": "issues=write"}, body, 0)
    )
