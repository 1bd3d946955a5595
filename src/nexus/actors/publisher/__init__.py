"""Sends the outbox to GitHub. No other code writes there."""

from functools import partial

from nexus import logs, texts
from nexus.actors.lanes import serve_lanes
from nexus.actors.patience import catch_up, persist
from nexus.actors.publisher.delivery import Delivery, Job, Withheld, notices_key
from nexus.actors.wiring import Wiring
from nexus.github.errors import GitHubError, Refused, Unavailable
from nexus.model import Comment, Notice, PullRequest, Reaction, Write, WriteState
from nexus.policy.redaction import without_secrets
from nexus.sandbox.git import GitError
from nexus.store import Transaction, directives, outbox, pins, repos, settings, workers
from nexus.store.outbox import Lane
from nexus.supervision import Ready

# Then the fault lies with the write. The end of an outage passes each over only once.
_MOST_TRIES, _MOST_PASSED_OVER = 20, 5


class Publisher:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring

    async def run(self, ready: Ready) -> None:
        ready()
        pending = partial(self._wiring.store.run, outbox.lanes_pending)
        await serve_lanes(self._wiring.channels.publisher, pending, self._step)

    async def _step(self, lane: Lane) -> bool:
        if lane.pushes:
            await catch_up(self._wiring, lane.thread.repo_id)
        label = await self._wiring.store.run(repos.label, lane.thread)
        subject = f"a push for {label}" if lane.pushes else label
        return await persist(self._wiring.alerts, "publisher", subject, partial(self.publish_next, lane))

    async def publish_next(self, lane: Lane) -> bool:
        """Say whether there was a write. Raises `Unavailable` if it must be tried again."""
        while job := await self._wiring.store.run(_next_job, lane):
            try:
                if await Delivery(self._wiring, job).attempt():
                    return True
            except Unavailable:
                raise
            except (GitHubError, GitError, Withheld) as error:
                cause = without_secrets(str(error))[:2000]
                logs.warn(
                    "publisher", f"a write to {job.repo.name}#{lane.thread.number} was refused: {cause}"
                )
                is_forbidden = isinstance(error, Refused) and error.status == 403
                await self._wiring.store.run(_refuse, job.write, cause, is_forbidden)
                return True
        return False


def _next_job(tx: Transaction, lane: Lane) -> Job | None:
    queued = outbox.first_two(tx, lane)
    if not queued:
        return None
    write = queued[0]
    is_notice = isinstance(write.content, Notice)
    return Job(
        write=write,
        repo=repos.get(tx, lane.thread.repo_id),
        who=pins.identity(tx),
        scope=workers.scope(tx, write.worker) if write.worker else None,
        number=settings.get(tx, notices_key(write), int) if is_notice else lane.thread.number,
        is_aside=bool(write.worker) and directives.is_running(tx, write.directive_id),
        obsolete=_why_obsolete(tx, write, has_successor=len(queued) > 1),
    )


def _why_obsolete(tx: Transaction, write: Write, has_successor: bool) -> str | None:
    if write.needs is not None and outbox.get(tx, write.needs).state is not WriteState.DONE:
        return texts.ANSWER_NOT_POSTED
    if write.withdrawn:
        return texts.WRITE_STOPPED
    if isinstance(write.content, PullRequest) and write.tries and has_successor:
        return texts.SUPERSEDED  # or a push that GitHub can never take would block the one that mends it
    if write.tries >= _MOST_TRIES and write.passed_over >= _MOST_PASSED_OVER:
        return texts.ALWAYS_FAILS.format(count=write.tries)
    return None


def _refuse(tx: Transaction, write: Write, cause: str, is_forbidden: bool) -> None:
    """A turn that is still running reports the refusal in its answer. Otherwise the control repo is told."""
    outbox.refuse(tx, write, cause)
    thread = repos.label(tx, write.thread)
    if isinstance(write.content, Comment | PullRequest):
        if not (write.worker and directives.is_open(tx, write.directive_id)):
            notice = texts.NOT_POSTED.format(
                thread=f"`{thread}`", cause=cause[:500], draft=write.content.body
            )
            outbox.add_notice(tx, notice, key=f"refused {write.id}")
    elif isinstance(write.content, Reaction) and write.needs and is_forbidden:
        # Its answer has landed, so no other notice tells of this.
        repo = thread.partition("#")[0]
        notice = texts.NOT_MARKED.format(repo=f"`{repo}`", cause=cause[:500])
        outbox.add_notice(tx, notice, key=f"refused in {write.thread.repo_id}: {cause}")
