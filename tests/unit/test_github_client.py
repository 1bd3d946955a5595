import pytest

from nexus.github.endpoints import Endpoints
from nexus.github.errors import Broken, RateLimited, Refused, Unauthorized, decipher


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
