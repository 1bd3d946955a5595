"""The rest of a thread as it stood when the operator wrote, ready to be shown as data."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar, TypeVarTuple

import anyio
from msgspec import Struct

from nexus import texts
from nexus.actors.wiring import Wiring
from nexus.github.errors import Unreadable, ignoring_gone
from nexus.github.payloads import Dated, IssueComment, Note, Post, Review, seconds
from nexus.github.reads import RepoReader
from nexus.model import Candidate, Data, Identity, Kind, Repo
from nexus.policy import commands, markdown
from nexus.policy.eligibility import Evidence
from nexus.store import context

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

MAX_POSTS = 50
_OVERLAP_SECONDS = 60


class Snapshot(Struct, frozen=True):
    at: int
    items: list[tuple[str, Data]]  # with their node ids


async def off_loop(work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Run pure work on people's text. Text that breaks it would do so after every restart."""
    try:
        return await anyio.to_thread.run_sync(work, *arguments)
    except Exception as error:
        raise Unreadable(repr(error)) from error


async def take_snapshot(
    wiring: Wiring, repo: Repo, who: Identity, head: Candidate, evidence: Mapping[str, Evidence]
) -> Snapshot:
    own = evidence.get(head.subject.node_id)
    at = max(head.published, (own and own.edited_at) or 0)
    is_opening = head.subject.node_id == head.thread_node_id
    posts: list[Post] = []
    if not is_opening or at > head.published:
        since = await wiring.store.run(context.taken_at, head.thread) - _OVERLAP_SECONDS
        with ignoring_gone():
            posts = await _posts(RepoReader(wiring.github, repo), head, since)
    posts = [post for post in posts if post.body and _came_before(post, head, at, who)]
    posts = sorted(posts, key=lambda post: (_published(post), post.id))[-MAX_POSTS:]
    unsettled = await wiring.store.run(context.unsettled, [post.node_id for post in posts])
    posts = [post for post in posts if post.node_id not in unsettled and post.node_id not in evidence]

    items = await off_loop(_as_data, posts, at, who)
    if not is_opening and (opening := evidence.get(head.thread_node_id)):
        items.insert(0, (head.thread_node_id, await off_loop(_opening_as_data, opening, head, at, who)))
    return Snapshot(at, items)


async def _posts(reader: RepoReader, head: Candidate, since: int) -> list[Post]:
    number = head.thread.number
    comments = reader.comments_on(number, since)
    await comments.refresh()
    newest: deque[Post] = deque(maxlen=4 * MAX_POSTS)
    async for page in comments.pages():
        newest.extend(page)
    if not head.on_pull_request:
        return [*newest]
    return [*newest, *await reader.reviews_on(number).all(), *await reader.notes_on(number).all()]


def _published(post: Post) -> int | None:
    when = (
        post.created_at
        if isinstance(post, Dated)
        else post.submitted_at
        if isinstance(post, Review)
        else None
    )
    return seconds(when) if when else None


def _came_before(post: Post, head: Candidate, at: int, who: Identity) -> bool:
    published = _published(post)
    if published == at and post.author_id == who.operator_id:
        # Within one second only ids tell. A later text of the operator's will be a directive of its own.
        return (
            isinstance(post, IssueComment) and head.subject.kind is Kind.COMMENT and post.id < head.subject.id
        )
    return published is not None and published <= at


def _as_data(posts: Sequence[Post], at: int, who: Identity) -> list[tuple[str, Data]]:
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
    changed = (opening.edited_at or 0) > at and any(
        editor.id != who.operator_id for editor in opening.editors
    )
    body = texts.CHANGED_SINCE if changed else markdown.visible_text(opening.body)
    kind = Kind.PULL_REQUEST if head.on_pull_request else Kind.ISSUE
    source = f"{kind} #{head.thread.number}, opened by {opening.author.login}"
    return Data(source, f"Title: {opening.title}\n\n{body}")
