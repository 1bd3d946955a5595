"""An outage or a rate limit is a wait inside an actor, never a crash."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import anyio

from nexus.github.client import Client
from nexus.github.errors import GitHubError, RateLimited, Unavailable, Unreadable
from nexus.logs import Alerts
from nexus.sandbox.git import GitError, Remote
from nexus.supervision import backoff

T = TypeVar("T")

_FIRST_WAIT_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 30
QUIET_FAILURES = 2  # a blip earns no alert
_FAILURES_BEFORE_CONTROL = 6


async def persist(
    alerts: Alerts,
    surface: str,
    subject: str,
    attempt: Callable[[], Awaitable[T]],
    through: tuple[type[GitHubError], ...] = (Unavailable,),
    control: Callable[[], Awaitable[object]] | None = None,
) -> T:
    """Call `attempt` until it ends in something other than an error in `through`.

    `control` is a like request without the item. If that works while `attempt` keeps
    failing, the item is at fault rather than GitHub, and `Unreadable` is raised.
    """
    failures, item_is_suspect = 0, False
    try:
        while True:
            try:
                return await attempt()
            except through as error:
                if item_is_suspect:
                    raise Unreadable(str(error)) from None
                if failures >= QUIET_FAILURES or isinstance(error, RateLimited):
                    alerts.begin(surface, subject, error)
                wait = backoff(failures, _FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS)
                if isinstance(error, RateLimited):
                    wait = error.seconds
            failures += 1
            await anyio.sleep(wait)
            if control and failures >= _FAILURES_BEFORE_CONTROL:
                with suppress(GitHubError):
                    await control()
                    item_is_suspect = True
    finally:
        alerts.end(surface, subject)


async def over_git(
    github: Client, installation: int, repo: str, action: Callable[[Remote], Awaitable[None]]
) -> None:
    """Run a fetch or a push with a live token. A passing failure is raised as `Unavailable`."""
    token = await github.tokens.get(installation)
    try:
        await action(Remote(github.endpoints.git_url(repo), token.value))
    except GitError as error:
        if error.unauthorized:
            github.tokens.discard(installation, token)
        if error.temporary:
            raise Unavailable(str(error), maybe_applied=True) from None
        raise
