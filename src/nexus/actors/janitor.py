"""Watches the disk, retires the workers of closed threads, and reclaims workspaces."""

import anyio

from nexus import disk, heap, texts
from nexus.actors.reclaim import Finding, Sweep
from nexus.actors.retirement import end_work_on_closed_threads
from nexus.actors.wiring import Wiring
from nexus.messages import Retire
from nexus.policy.keeping import UNPUBLISHED
from nexus.store import Transaction, ledger, outbox, repos
from nexus.supervision import Ready, together

_DISK_SECONDS = 2
_HEAP_SECONDS = 10
_SWEEP_SECONDS = 3600
_SHORT_SWEEP_SECONDS = 120
_MAX_NAMED = 20


class Janitor:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring

    async def run(self, ready: Ready) -> None:
        ready()
        async with together() as tasks:
            tasks.start_soon(self._watch_disk)
            tasks.start_soon(self._sweep_now_and_then)
            tasks.start_soon(self._retire_the_closed)
            while True:
                await anyio.sleep(_HEAP_SECONDS)
                await anyio.to_thread.run_sync(heap.release_free_pages)

    async def _sweep_now_and_then(self) -> None:
        while True:
            await Sweep(self._wiring).run(reclaim=True)
            await anyio.sleep(_SWEEP_SECONDS)

    async def _retire_the_closed(self) -> None:
        wiring = self._wiring
        await end_work_on_closed_threads(wiring)
        while True:
            closed = await wiring.channels.janitor.drain()
            await end_work_on_closed_threads(wiring)
            for message in closed:
                if mailbox := wiring.channels.sessions.get(message.worker):
                    mailbox.idle.offer(Retire(message.worker))
                await Sweep(wiring).run(reclaim=True, only=message.worker)

    async def _watch_disk(self) -> None:
        wiring, sweep_due = self._wiring, 0.0
        while True:
            await anyio.to_thread.run_sync(wiring.disk.keep_reserve)
            if not (cause := await wiring.disk.check()):
                wiring.alerts.end(*disk.ALERT)
                sweep_due = 0
            else:
                wiring.alerts.begin(*disk.ALERT, cause)
                if anyio.current_time() >= sweep_due:
                    findings = await Sweep(wiring).run(reclaim=True)
                    if cause := await wiring.disk.check():
                        await wiring.store.run(_tell, cause, findings, wiring.now())
                    sweep_due = anyio.current_time() + _SHORT_SWEEP_SECONDS
            await anyio.sleep(_DISK_SECONDS)


def _tell(tx: Transaction, cause: str, findings: list[Finding], now: float) -> None:
    notice = texts.DISK_SHORT.format(cause=cause)
    if kept := [f"`{finding.name}`" for finding in findings if finding.reason.startswith(UNPUBLISHED)]:
        notice += f"\n\n{texts.KEPT_WORKSPACES.format(workers=', '.join(kept[:_MAX_NAMED]))}"
    if any(repo.is_control for repo in repos.watched(tx)):
        outbox.add_notice(tx, notice, key=f"disk on day {ledger.day_of(now)}")
