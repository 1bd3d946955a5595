"""An outage or a rate limit is a wait inside an actor, never a crash."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar, TypeVarTuple

import anyio
from msgspec.structs import replace

from nexus import logs, texts
from nexus.actors.wiring import Wiring
from nexus.github.client import Client
from nexus.github.errors import GitHubError, RateLimited, Revoked, Unavailable, Unreadable
from nexus.github.payloads import Repository
from nexus.github.reads import RepoReader
from nexus.logs import Alerts
from nexus.model import Repo
from nexus.sandbox.git import GitError, Remote
from nexus.store import Transaction, candidates, repos, stops
from nexus.supervision import backoff

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_FIRST_WAIT_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 30
QUIET_FAILURES = 2  # a blip earns no alert
_FAILURES_BEFORE_CONTROL = 6
_CATCH_UP_SECONDS = 0.05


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
                if item_is_suspect and not error.has_alert:
                    raise Unreadable(str(error)) from None
                if failures >= QUIET_FAILURES and not error.has_alert:
                    alerts.begin(surface, subject, error)
                if isinstance(error, Revoked):
                    await error.over.wait()
                    wait = 0.0
                elif isinstance(error, RateLimited):
                    wait = error.seconds
                else:
                    wait = backoff(failures, _FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS)
                    failures += 1
            await anyio.sleep(wait)
            item_is_suspect = False
            if control and failures >= _FAILURES_BEFORE_CONTROL:
                with suppress(GitHubError):
                    await control()
                    item_is_suspect = True
    finally:
        alerts.end(surface, subject)


async def off_loop(work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Run pure work on people's text. Text that breaks it would do so after every restart."""
    try:
        return await anyio.to_thread.run_sync(work, *arguments, abandon_on_cancel=True)
    except Exception as error:
        raise Unreadable(repr(error)) from error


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
            raise Unavailable(str(error)) from None
        raise


async def catch_up(wiring: Wiring, repo_id: int) -> None:
    """Wait for any stop that is on its way, also one written in that repo while nexus was down."""
    while not wiring.ready:
        if wiring.unpolled is not None:
            control = await wiring.store.run(repos.control)
            if not wiring.unpolled & {repo_id, control.id}:
                break
        await anyio.sleep(_CATCH_UP_SECONDS)
    while await wiring.store.run(candidates.hurried) or wiring.unrecorded_stops:  # noqa: ASYNC110 (brief)
        await anyio.sleep(_CATCH_UP_SECONDS)


async def locate(wiring: Wiring, repo: Repo, max_age: float = 0) -> tuple[Repo, Repository]:
    """The repo as it is now. A new name goes into the store, and a public control repo latches STOP."""
    repository = await RepoReader(wiring.github, repo).repository(max_age)
    if repository.full_name != repo.name:
        await wiring.store.run(repos.rename, repo, repository.full_name)
    if repo.is_control and wiring.control_is_private != repository.private:
        await wiring.store.run(_note_privacy, repository.private, wiring.now())
        wiring.control_is_private = repository.private
    return replace(repo, name=repository.full_name), repository


def _note_privacy(tx: Transaction, is_private: bool, now: float) -> None:
    if is_private:
        stops.unbar(tx, "control-public")
    else:
        logs.warn("github", texts.CONTROL_IS_PUBLIC)
        stops.bar(tx, "control-public", now)
