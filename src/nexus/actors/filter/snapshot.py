"""The rest of a thread as it stood when the operator wrote, ready to be shown as data."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup
from msgspec import Struct

from nexus import logs, texts
from nexus.actors.filter.reading import Reading
from nexus.actors.patience import off_loop
from nexus.github.errors import GitHubError, Unreadable, ignoring_gone
from nexus.github.payloads import Dated, IssueComment, Note, Post, Review, seconds
from nexus.model import Candidate, Data, Identity, Kind
from nexus.policy import commands, dashboard, markdown
from nexus.policy.eligibility import Evidence
from nexus.store import Store, context
from nexus.supervision import together

MAX_POSTS = 50
_OVERLAP_SECONDS = 60

_Items = list[tuple[str, Data]]  # with their node ids


class Snapshot(Struct, frozen=True):
    at: int
    items: _Items


class EarlySnapshot:
    """Begun while the text is being vetted, on the guess that it is there and was not edited."""

    def __init__(
        self, tasks: TaskGroup, store: Store, reading: Reading, who: Identity, parts: Sequence[Candidate]
    ) -> None:
        self._take = partial(_take_snapshot, store, reading, who, parts[0])
        self._guess = {part.subject.node_id for part in parts}, parts[0].published
        self._taken: Snapshot | None = None
        self._is_over = anyio.Event()
        self._scope = anyio.CancelScope()
        tasks.start_soon(self._try)

    async def for_text(self, own: Mapping[str, Evidence]) -> Snapshot:
        """`own` is the directive's own text, by node id."""
        actual = set(own), max([self._guess[1], *(part.edited_at or 0 for part in own.values())])
        if actual == self._guess:
            await self._is_over.wait()
            return self._taken or await self._take(*actual)
        self._scope.cancel()
        return await self._take(*actual)

    async def _try(self) -> None:
        with self._scope, suppress(GitHubError):  # a command must not fail for what it does not need
            self._taken = await self._take(*self._guess)
        self._is_over.set()


async def _take_snapshot(
    store: Store, reading: Reading, who: Identity, head: Candidate, own: set[str], at: int
) -> Snapshot:
    is_opening = head.thread_node_id in own

    async def opening() -> _Items:
        found = {} if is_opening else await reading.evidence([head.thread_node_id], reactions=False)
        return [(key, await off_loop(_opening_as_data, post, head, at, who)) for key, post in found.items()]

    async def earlier_posts() -> _Items:
        if is_opening and at == head.published:
            return []
        posts = await reading.posts(await store.run(context.taken_at, head.thread) - _OVERLAP_SECONDS)
        posts = [post for post in posts if post.body and _came_before(post, head, at, who)]
        posts = sorted(posts, key=lambda post: (_published(post), post.id))[-MAX_POSTS:]
        left_out = own | await store.run(context.withheld, [post.node_id for post in posts])
        return await off_loop(_as_data, [post for post in posts if post.node_id not in left_out], at, who)

    async def gather(what: str, read: Callable[[], Awaitable[_Items]], into: _Items) -> None:
        """Other people's text must not be able to block the operator's."""
        try:
            with ignoring_gone():
                into += await read()
        except Unreadable as error:
            logs.warn("filter", f"{what} for {head.url} is set aside: {error}")
            into.append((f"{what} for {head.subject.node_id}", Data(what, texts.NOT_READ)))

    first: _Items = []
    rest: _Items = []
    async with together() as tasks:
        tasks.start_soon(gather, "the opening post", opening, first)
        tasks.start_soon(gather, "the discussion", earlier_posts, rest)
    return Snapshot(at, first + rest)


def _published(post: Post) -> int | None:
    if isinstance(post, Review):
        return seconds(post.submitted_at) if post.submitted_at else None
    assert isinstance(post, Dated)
    return seconds(post.created_at)


def _came_before(post: Post, head: Candidate, at: int, who: Identity) -> bool:
    published = _published(post)
    if published == at and post.author_id == who.operator_id:
        # Within one second only ids tell. A later text of the operator's will be a directive of its own.
        return (
            isinstance(post, IssueComment) and head.subject.kind is Kind.COMMENT and post.id < head.subject.id
        )
    return published is not None and published <= at


def _as_data(posts: Sequence[Post], at: int, who: Identity) -> _Items:
    items = []
    for post in posts:
        body = post.body or ""
        if post.author_id == who.operator_id and commands.parse(body, who.bot_slug).skipped:
            continue
        what = "comment" if isinstance(post, IssueComment) else "review"
        changed = isinstance(post, Dated) and seconds(post.updated_at) > at
        text = texts.CHANGED_SINCE if changed else markdown.visible_text(body)
        if isinstance(post, Note):
            what, text = f"inline comment {post.id}", f"{post.place}\n{text}"
        author = post.user.login if post.user else "a deleted account"
        items.append((post.node_id, Data(f"{what} by {author}", text)))
    return items


def _opening_as_data(opening: Evidence, head: Candidate, at: int, who: Identity) -> Data:
    source, trusted = opening.body, {who.operator_id}
    if opening.author.id == who.bot_id and dashboard.is_in(source):
        source, trusted = dashboard.around(source), {who.operator_id, who.bot_id}
    changed = (opening.edited_at or 0) > at and any(editor.id not in trusted for editor in opening.editors)
    body = texts.CHANGED_SINCE if changed else markdown.visible_text(source)
    kind = Kind.PULL_REQUEST if head.on_pull_request else Kind.ISSUE
    label = f"{kind} #{head.thread.number}, opened by {opening.author.login}"
    return Data(label, f"Title: {opening.title}\n\n{body}")
