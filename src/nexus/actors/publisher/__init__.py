"""Sends the outbox to GitHub. No other code writes there."""

from functools import partial

import anyio

from nexus import logs, texts
from nexus.actors import uploads
from nexus.actors.lanes import serve_lanes
from nexus.actors.patience import catch_up, persist
from nexus.actors.publisher.delivery import Delivery
from nexus.actors.publisher.job import Withheld, next_job
from nexus.actors.wiring import Wiring
from nexus.github.errors import GitHubError, Refused, Unavailable
from nexus.model import Reaction, Upload, Write, WriteState
from nexus.policy.defusing import disowned
from nexus.policy.drafts import Draft
from nexus.policy.markdown import code_block, code_span
from nexus.policy.replies import body_of
from nexus.sandbox.git import GitError
from nexus.store import Transaction, approvals, directives, outbox, repos
from nexus.store.outbox import Lane
from nexus.supervision import Ready, background

_EXPIRY_SECONDS = 60


class Publisher:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring

    async def run(self, ready: Ready) -> None:
        ready()
        async with background() as tasks:
            tasks.start_soon(self._expire_approvals)
            pending = partial(self._wiring.store.run, outbox.lanes_pending)
            await serve_lanes(self._wiring.channels.publisher, pending, self._step)

    async def _expire_approvals(self) -> None:
        wiring = self._wiring
        while True:
            await anyio.sleep(min(_EXPIRY_SECONDS, wiring.setup.config.limits.approval_hours * 360))
            await wiring.store.run(approvals.expire, wiring.now())

    async def _step(self, lane: Lane) -> bool:
        if lane.pusher:
            await catch_up(self._wiring, lane.thread.repo_id)
        label = await self._wiring.store.run(repos.label, lane.thread)
        subject = f"a push for {label}" if lane.pusher else label
        return await persist(self._wiring.alerts, "publisher", subject, partial(self.publish_next, lane))

    async def publish_next(self, lane: Lane) -> bool:
        """Say whether there was a write. Raises `Unavailable` if it must be tried again."""
        wiring = self._wiring
        while job := await wiring.store.run(next_job, lane):
            try:
                if not await Delivery(wiring, job).attempt():
                    continue
            except Unavailable:
                raise
            except (GitHubError, GitError, Withheld) as error:
                cause = wiring.vault.clean(str(error))[:2000]
                logs.warn("publisher", f"a write to {job.repo.name} was refused: {cause}")
                is_forbidden = isinstance(error, Refused) and error.status == 403
                await wiring.store.run(_refuse, job.write, cause, is_forbidden)
            if isinstance(job.write.content, Upload):
                await uploads.discard(wiring.state, await wiring.store.run(outbox.get, job.write.id))
            return True
        return False


def _refuse(tx: Transaction, write: Write, cause: str, is_forbidden: bool) -> None:
    """A turn that is still running reports the refusal in its answer. Otherwise the control repo is told."""
    if outbox.get(tx, write.id).state is WriteState.REFUSED:
        return  # the operator was quicker
    outbox.refuse(tx, write, cause)
    thread, shown = repos.label(tx, write.thread), code_span(disowned(cause[:500]))
    if write.is_progress:
        return
    if isinstance(write.content, Draft):
        if write.was_held or not (write.worker and directives.is_open(tx, write.directive_id)):
            notice = texts.NOT_POSTED.format(
                thread=f"`{thread}`", cause=shown, draft=code_block(body_of(write.content))
            )
            outbox.add_notice(tx, notice, key=f"refused {write.id}")
    elif isinstance(write.content, Reaction) and write.needs and is_forbidden:
        # Its answer has landed, so no other notice tells of this.
        notice = texts.NOT_MARKED.format(repo=f"`{thread.partition('#')[0]}`", cause=shown)
        outbox.add_notice(tx, notice, key=f"refused in {write.thread.repo_id}: {cause}")
