"""The next write in a lane, with all that the store knows about it."""

from msgspec import Struct

from nexus import texts
from nexus.model import (
    Approval,
    Comment,
    Identity,
    Notice,
    PullRequest,
    Repo,
    Thread,
    Write,
    WriteState,
)
from nexus.policy.pacing import Rank
from nexus.policy.writes import Scope
from nexus.store import Transaction, approvals, directives, outbox, overview, pins, questions, repos, workers
from nexus.store.outbox import Lane

# Then the fault lies with the write. The end of an outage passes each over only once.
_MOST_TRIES, _MOST_PASSED_OVER = 20, 5


class Withheld(Exception):
    """nexus itself will not send the write. The message says why."""


class Job(Struct, frozen=True):
    write: Write
    repo: Repo
    control: Repo
    who: Identity
    scope: Scope | None
    notices_issue: int | None  # in its repo
    overview_issue: int | None  # likewise
    replaces: int | None  # the comment that it is an edit of
    rank: Rank
    obsolete: str | None  # why it is no longer wanted
    needed: Write | None
    approval: Approval | None  # given, and not used yet


def next_job(tx: Transaction, lane: Lane) -> Job | None:
    queued = outbox.first_two(tx, lane)
    if not queued:
        return None
    write = queued[0]
    content, pinned = write.content, overview.issue(tx)
    directive = directives.get(tx, write.directive_id) if write.directive_id else None
    routed = directive if directive and directive.request.addressee else None
    worker = write.worker or (directive and directive.worker) or workers.of_thread(tx, write.thread)
    needed = None if write.needs is None else outbox.get(tx, write.needs)
    return Job(
        write=write,
        repo=repos.get(tx, lane.thread.repo_id),
        control=repos.control(tx),
        who=pins.identity(tx),
        scope=workers.scope(tx, worker, routed.thread if routed else None) if worker else None,
        notices_issue=outbox.notices_issue(tx, lane.thread.repo_id),
        overview_issue=pinned.number if pinned and pinned.repo_id == lane.thread.repo_id else None,
        replaces=_replaces(tx, write.thread, content) if isinstance(content, Comment) else None,
        rank=_rank(tx, write),
        obsolete=_why_obsolete(tx, write, needed, has_successor=len(queued) > 1),
        needed=needed,
        approval=approvals.granted_for(tx, write) if write.was_held else None,
    )


def _rank(tx: Transaction, write: Write) -> Rank:
    """A tool's write in a turn that is still running is an aside, unless the operator must see it."""
    if write.is_progress:
        return "progress"
    if not (write.worker and directives.is_running(tx, write.directive_id)):
        return "first"
    question = questions.of(tx, write.worker)
    return "first" if question and question.write_id == write.id else "aside"


def _replaces(tx: Transaction, thread: Thread, comment: Comment) -> int | None:
    return workers.status_comment(tx, thread) if comment.is_progress else comment.replaces


def _why_obsolete(tx: Transaction, write: Write, needed: Write | None, has_successor: bool) -> str | None:
    # A held write delays no other: it has reached the operator, in the control repo.
    has_failed = needed and needed.state is not WriteState.DONE and not needed.was_held
    if has_failed and not isinstance(write.content, Notice):
        return texts.ANSWER_NOT_POSTED
    if write.withdrawn:
        return texts.WRITE_STOPPED
    if isinstance(write.content, PullRequest) and write.tries and has_successor:
        return texts.SUPERSEDED  # or a push that GitHub can never take would block the one that mends it
    if isinstance(write.content, PullRequest) and write.was_held and outbox.has_pushed_since(tx, write):
        return texts.SUPERSEDED
    if write.tries >= _MOST_TRIES and write.passed_over >= _MOST_PASSED_OVER:
        return texts.ALWAYS_FAILS.format(count=write.tries)
    return None
