"""What can go wrong with GitHub, and the pure reading of a response that says which."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Literal

import anyio
import msgspec

from nexus.policy.polling import Quota

_SECONDARY_WAIT_SECONDS = 60
LONGEST_WAIT_SECONDS = 3700
_CONTENT_LIMIT = re.compile("content creation|submitted too quickly", re.I)
_SECONDARY_LIMIT = re.compile("secondary rate|abuse detection", re.I)
_ANY_LIMIT = re.compile(f"rate limit|{_CONTENT_LIMIT.pattern}|{_SECONDARY_LIMIT.pattern}", re.I)

# The two hourly quotas, the limit on everything, and the one on writes.
Limit = Literal["REST", "GraphQL", "secondary", "content"]


class GitHubError(Exception):
    has_alert = False  # one alert stands for all that fail for this cause


class Unavailable(GitHubError):
    """Worth trying again. `maybe_applied` says that a write may have landed all the same."""

    def __init__(self, message: str, maybe_applied: bool = False) -> None:
        super().__init__(message)
        self.maybe_applied = maybe_applied


class Broken(Unavailable):
    """GitHub took the request and failed on it. The fault may lie with GitHub, or with this one item."""

    def __init__(self, message: str) -> None:
        super().__init__(message, maybe_applied=True)


class RateLimited(Unavailable):
    has_alert = True

    def __init__(self, seconds: float | None, limit: Limit = "secondary") -> None:
        self.is_guess = seconds is None
        self.seconds = min(
            max(_SECONDARY_WAIT_SECONDS if seconds is None else seconds, 1), LONGEST_WAIT_SECONDS
        )
        self.limit = limit
        super().__init__(f"GitHub's {limit} rate limit: waiting {self.seconds:.0f} s")


class Revoked(Unavailable):
    """The operator has shut nexus off from GitHub. `over` is set when they let it back."""

    has_alert = True

    def __init__(self, over: anyio.Event) -> None:
        super().__init__("access to GitHub is revoked until `nexus resume`")
        self.over = over


class Unauthorized(Unavailable):
    """The token or the App's signature was not accepted, or the installation is suspended."""


class Refused(GitHubError):
    """GitHub understood, and said no."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"GitHub answered {status}: {message}")
        self.status = status


class Unreadable(GitHubError):
    """An item that cannot be read, and that asking again will not mend."""


@contextmanager
def ignoring_gone() -> Iterator[None]:
    """Leave the block quietly if what it asks for was deleted, or is not visible yet."""
    try:
        yield
    except Refused as error:
        if error.status not in (404, 410):
            raise


class _Detail(msgspec.Struct):
    message: str = ""


class _Problem(msgspec.Struct):
    message: str = ""
    errors: list[_Detail | str] = []


class _GraphQLError(msgspec.Struct):
    message: str = ""
    type: str = ""


class _GraphQLErrors(msgspec.Struct):
    errors: list[_GraphQLError] = []


def decipher(
    status: int, headers: Mapping[str, str], body: bytes, now: float, quota: Limit = "REST"
) -> GitHubError | None:
    """The error that a response stands for, if any. `now` is by GitHub's clock."""
    if status < 300 and not body.lstrip().startswith((b"{", b"[")):
        return Broken(f"GitHub answered {status}, but not in JSON")  # a proxy's page, perhaps
    if status < 300 and quota == "GraphQL":
        return _graphql_error(headers, body, now)
    if status < 300 or status == 304:
        return None
    message = "no reason given"
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        problem = msgspec.json.decode(body, type=_Problem)
        details = (item if isinstance(item, str) else item.message for item in problem.errors)
        message = "; ".join(filter(None, [problem.message, *details]))
    is_limit = "retry-after" in headers or headers.get("x-ratelimit-remaining") == "0"
    if (
        status == 429
        or (status == 403 and (is_limit or _ANY_LIMIT.search(message)))
        or (status == 422 and _CONTENT_LIMIT.search(message))
    ):
        return _rate_limited(headers, message, now, quota)
    if status == 401 or (status == 403 and "suspended" in message):
        return Unauthorized(f"GitHub answered {status}: {message}")
    if status >= 500 or status == 408:
        return Broken(f"GitHub answered {status}")
    if status == 403 and (needed := headers.get("x-accepted-github-permissions")) and "accessible" in message:
        message += f" (the App needs {needed})"
    return Refused(status, message)


def quota_of(headers: Mapping[str, str]) -> Quota | None:
    """Enterprise Server states none."""
    with suppress(KeyError, ValueError):
        stated = Quota(*(int(headers[f"x-ratelimit-{name}"]) for name in ("limit", "remaining", "reset")))
        return stated if stated.limit > 0 else None
    return None


def quota_spent(headers: Mapping[str, str], now: float, quota: Limit) -> RateLimited | None:
    """Any response can say that the next request would be one too many."""
    if headers.get("x-ratelimit-remaining") == "0":
        with suppress(KeyError, ValueError):
            return RateLimited(int(headers["x-ratelimit-reset"]) - now + 1, quota)
    return None


def _graphql_error(headers: Mapping[str, str], body: bytes, now: float) -> GitHubError | None:
    """A node that does not exist is no error: it comes back as null."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):  # the caller finds out
        for error in msgspec.json.decode(body, type=_GraphQLErrors).errors:
            if error.type.startswith("RATE_LIMIT") or _ANY_LIMIT.search(error.message):
                return _rate_limited(headers, error.message, now, "GraphQL")
            if error.type in ("FORBIDDEN", "UNPROCESSABLE"):
                return Refused(403, error.message)
            if error.type != "NOT_FOUND":
                return Broken(f"GitHub's GraphQL failed: {error.message}")
    return None


def _rate_limited(headers: Mapping[str, str], message: str, now: float, quota: Limit) -> RateLimited:
    spent = quota_spent(headers, now, quota)
    limit: Limit = "secondary"
    if _CONTENT_LIMIT.search(message):
        limit = "content"
    elif (spent or "API rate limit" in message) and not _SECONDARY_LIMIT.search(message):
        limit = quota
    with suppress(KeyError, ValueError):
        return RateLimited(int(headers["retry-after"]), limit)
    with suppress(KeyError, ValueError):
        return RateLimited(parsedate_to_datetime(headers["retry-after"]).timestamp() - now + 1, limit)
    return RateLimited(spent.seconds if spent else None, limit)
