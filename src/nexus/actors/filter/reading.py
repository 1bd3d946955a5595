"""The filter's reads. One that keeps failing while GitHub otherwise works ends in `Unreadable`."""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from nexus.actors.patience import persist
from nexus.actors.wiring import Wiring
from nexus.github.errors import Broken
from nexus.github.evidence import check_graphql, read_evidence
from nexus.github.payloads import Post
from nexus.github.reads import RepoReader
from nexus.model import Candidate, Identity, Repo, Thread
from nexus.policy import commands
from nexus.policy.eligibility import Evidence
from nexus.store import workers

T = TypeVar("T")

_NEWEST_COMMENTS = 200


async def workers_named(wiring: Wiring, thread: Thread, body: str, who: Identity) -> list[str]:
    names = commands.names_in(body) - {who.bot_slug.lower()}
    return await wiring.store.run(workers.within_reach, thread, names) if names else []


class Reading:
    def __init__(self, wiring: Wiring, repo: Repo, candidate: Candidate) -> None:
        self._wiring = wiring
        self._installation = repo.installation
        self._reader = RepoReader(wiring.github, repo)
        self._candidate = candidate

    async def evidence(self, node_ids: Sequence[str], reactions: bool = True) -> dict[str, Evidence]:
        github = self._wiring.github
        read = partial(read_evidence, github, self._installation, node_ids, reactions)
        return await self._persist(read, partial(check_graphql, github, self._installation))

    async def posts(self, since: int) -> list[Post]:
        """The thread's comments since then, and all its reviews and notes."""
        return await self._persist(partial(self._posts, since), self._reader.repository)

    async def _posts(self, since: int) -> list[Post]:
        reader, number = self._reader, self._candidate.thread.number
        comments = reader.comments_on(number, since)
        newest: deque[Post] = deque(maxlen=_NEWEST_COMMENTS)
        async for page in comments.pages():
            newest.extend(page)
        if not self._candidate.on_pull_request:
            return [*newest]
        return [*newest, *await reader.reviews_on(number).all(), *await reader.notes_on(number).all()]

    async def _persist(self, read: Callable[[], Awaitable[T]], control: Callable[[], Awaitable[object]]) -> T:
        return await persist(self._wiring.alerts, "filter", self._candidate.url, read, (Broken,), control)
