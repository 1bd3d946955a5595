"""What can go wrong with GitHub, and the pure reading of a response that says which."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import msgspec

_SECONDARY_WAIT_SECONDS = 60
_LONGEST_WAIT_SECONDS = 3700


class GitHubError(Exception):
    pass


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
    def __init__(self, seconds: float) -> None:
        self.seconds = min(max(seconds, 1), _LONGEST_WAIT_SECONDS)
        super().__init__(f"GitHub's rate limit: waiting {self.seconds:.0f} s")


class Unauthorized(Unavailable):
    """The token or the App's signature was not accepted."""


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


def decipher(status: int, headers: Mapping[str, str], body: bytes, now: float) -> GitHubError | None:
    """The error that a response stands for, if any. `now` is by GitHub's clock."""
    if status < 300 and not body.lstrip().startswith((b"{", b"[")):
        return Broken(f"GitHub answered {status}, but not in JSON")  # a proxy's page, perhaps
    if status < 300 or status == 304:
        return None
    message = "no reason given"
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        problem = msgspec.json.decode(body, type=_Problem)
        details = (item if isinstance(item, str) else item.message for item in problem.errors)
        message = "; ".join(filter(None, [problem.message, *details]))
    is_limit = "retry-after" in headers or headers.get("x-ratelimit-remaining") == "0"
    if status == 429 or (status == 403 and (is_limit or "rate limit" in message.lower())):
        return rate_limited(headers, now)
    if status == 401:
        return Unauthorized(f"GitHub answered 401: {message}")
    if status >= 500 or status == 408:
        return Broken(f"GitHub answered {status}")
    if status == 403 and (needed := headers.get("x-accepted-github-permissions")) and "accessible" in message:
        message += f" (the App needs {needed})"
    return Refused(status, message)


def rate_limited(headers: Mapping[str, str], now: float) -> RateLimited:
    with suppress(KeyError, ValueError):
        return RateLimited(int(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        if headers["x-ratelimit-remaining"] == "0":
            return RateLimited(int(headers["x-ratelimit-reset"]) - now + 1)
    return RateLimited(_SECONDARY_WAIT_SECONDS)
