"""Reads what has changed in one repo, and keeps of it only the operator's texts."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager

from msgspec import Struct, field
from msgspec.structs import replace

from nexus.actors.patience import QUIET_FAILURES
from nexus.actors.poller import sightings
from nexus.github.client import Client
from nexus.github.errors import Refused, Unavailable, Unreadable, ignoring_gone
from nexus.github.listing import Listing
from nexus.github.payloads import Dated, Issue, IssueComment, Note, Review, seconds
from nexus.github.reads import RepoReader
from nexus.model import Candidate, Identity, Repo
from nexus.policy.eligibility import worth_vetting
from nexus.supervision import together

_PULLS_AT_ONCE = 4


class Seen(Struct):
    found: list[Candidate] = field(default_factory=list)
    closed: dict[int, bool] = field(default_factory=dict)  # by number
    newest: int = 0
    trouble: Exception | None = None  # with a part, which was left out


class Survey:
    def __init__(self, github: Client, repo: Repo) -> None:
        self._github = github
        self._repo = repo
        self._reader = RepoReader(github, repo)
        self._issues = self._reader.issues()
        self._comments = self._reader.comments()
        self._notes = self._reader.notes()
        self._pulls: dict[int, tuple[Listing[Review], Listing[Note]]] = {}
        self._failures = 0
        self._who: Identity
        self._trouble: Exception | None

    async def has_changed(self, cut_off: int) -> bool:
        return await self._issues.refresh(cut_off, is_poll=True)

    async def read(
        self,
        who: Identity,
        cut_off: int,
        surely_read: int,
        is_whole: bool,
        on_comments: Callable[[list[Candidate]], Awaitable[None]],
    ) -> Seen:
        """Unless it `is_whole`, the inline comments are read only if a pull request has moved."""
        self._who, self._trouble = who, None
        threads: dict[int, Issue] = {}
        async for page in self._issues.since(cut_off, surely_read):
            threads |= {
                each.number: each if self._matters(each) else replace(each, body=None) for each in page
            }
        seen = Seen(newest=max((seconds(issue.updated_at) for issue in threads.values()), default=0))

        async def read_comments() -> None:
            own: dict[int, IssueComment] = {}
            await self._comments.refresh(cut_off)
            async for page in self._comments.since(cut_off, surely_read):
                own |= {each.id: each for each in page if each.user and each.user.id == who.operator_id}
            comments = list(filter(self._matters, own.values()))
            await self._add_missing(threads, (comment.number for comment in comments))
            found = [
                sightings.of_comment(self._repo, threads[c.number], c)
                for c in comments
                if c.number in threads
            ]
            found += [
                sightings.of_thread(self._repo, issue) for issue in threads.values() if self._matters(issue)
            ]
            seen.found += found
            await on_comments(found)

        async with together() as tasks:
            tasks.start_soon(read_comments)
            if is_whole or any(issue.pull_request is not None for issue in threads.values()):
                reviews = await self._read_reviews(threads, cut_off, surely_read)
                seen.found += reviews
        seen.closed = {number: issue.state == "closed" for number, issue in threads.items()}
        seen.trouble = self._trouble
        self._failures *= bool(self._trouble)
        return seen

    @contextmanager
    def _one_part(self) -> Iterator[None]:
        """A blip fails the whole look, which keeps the order. Lasting trouble holds back only the cursor."""
        try:
            with ignoring_gone():
                yield
        except (Unavailable, Refused) as error:
            if error.has_alert:  # it is not this part alone that fails
                raise
            self._failures += 1
            if isinstance(error, Unavailable) and self._failures <= QUIET_FAILURES:
                raise
            self._trouble = error

    def _matters(self, post: Dated) -> bool:
        return worth_vetting(post.author_id, seconds(post.created_at), self._who, self._repo)

    async def _read_reviews(
        self, threads: dict[int, Issue], cut_off: int, surely_read: int
    ) -> list[Candidate]:
        """Reviews have no repo-wide list, so each pull request that moved is asked."""
        noted: set[int] = set()
        with self._one_part():
            await self._notes.refresh(cut_off)
            async for page in self._notes.since(cut_off, surely_read):
                noted |= {note.number for note in page if note.author_id == self._who.operator_id}
        await self._add_missing(threads, noted)
        self._pulls = {
            number: self._pulls.get(number)
            or (self._reader.reviews_on(number), self._reader.notes_on(number))
            for number, issue in threads.items()
            if issue.pull_request is not None
        }
        found: list[Candidate] = []
        unread = iter(self._pulls.items())

        async def read_pulls() -> None:
            for number, (review_list, note_list) in unread:
                with self._one_part():
                    reviews = [r for r in await review_list.all() if r.author_id == self._who.operator_id]
                    # By pull request, not by time: a note may keep the date on which it was drafted.
                    notes = await note_list.all() if reviews or number in noted else []
                    found.extend(sightings.of_reviews(self._repo, threads[number], reviews, notes))

        async with together() as tasks:
            for _ in range(min(_PULLS_AT_ONCE, len(self._pulls))):
                tasks.start_soon(read_pulls)
        return [c for c in found if worth_vetting(c.author_id, c.published, self._who, self._repo)]

    async def _add_missing(self, threads: dict[int, Issue], numbers: Iterable[int]) -> None:
        for number in set(numbers) - threads.keys():
            try:
                with self._one_part():
                    threads[number] = await self._reader.issue(number)
            except Unreadable as error:
                source = f"{self._repo.name}#{number}"
                await self._github.set_aside(source, str(error), source.encode())
