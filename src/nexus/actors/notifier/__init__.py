"""Tells the operator what GitHub cannot: it watches the alerts, and has the pager push the grave ones."""

from collections.abc import Iterator

import anyio
from anyio.abc import TaskGroup

from nexus import disk
from nexus.actors.notifier.addresses import Address
from nexus.actors.notifier.pager import Pager
from nexus.actors.wiring import CONTROL_UNUSABLE, Wiring, no_token
from nexus.github.client import OUTAGE
from nexus.github.errors import Refused, Unauthorized
from nexus.logs import Alert
from nexus.policy.troubles import ON_GITHUB, Trouble
from nexus.store import Transaction
from nexus.supervision import Ready, Signal, background, backoff

_LOOK_SECONDS = 1
_RECORD_SECONDS = 1
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 2, 120
_DOUBTFUL_RETRY_SECONDS = 20  # there are few such tries, so they must outlast a blip


class Notifier:
    def __init__(self, wiring: Wiring, pager: Pager) -> None:
        self._wiring = wiring
        self._pager = pager
        self._served: set[Address] = set()
        self._looked = Signal()
        self._recorded = Signal()

    async def run(self, ready: Ready) -> None:
        pager = self._pager
        ready()
        await pager.read_addresses()
        async with background() as tasks:
            tasks.start_soon(self._keep_record)
            while True:
                while not pager.addresses:
                    await pager.readdressed.next.wait()
                self._serve_new_addresses(tasks)
                unknown = ON_GITHUB if self._wiring.github.tokens.is_revoked else ()
                pager.observe(dict.fromkeys(self._troubles(), ""), unknown)
                await pager.save()
                self._looked.fire()
                await anyio.sleep(_LOOK_SECONDS)
                if any(map(pager.next_for, pager.addresses)):  # a URL may have been mended
                    await pager.read_addresses()

    def _troubles(self) -> Iterator[Trouble]:
        wiring = self._wiring
        if wiring.control_is_private is False:
            yield Trouble.ACCESS
        for alert in wiring.alerts.current():
            if trouble := _trouble_of(alert, wiring.control_installation):
                yield trouble

    def _serve_new_addresses(self, tasks: TaskGroup) -> None:
        for address in {*self._pager.addresses} - self._served:
            self._served.add(address)
            tasks.start_soon(self._serve, address)

    async def _serve(self, address: Address) -> None:
        """Each has its own task, so that one that is down delays no other."""
        pager, failures = self._pager, 0
        await pager.check(address)
        while address in pager.addresses:
            if not pager.next_for(address):
                await self._looked.next.wait()
                continue
            with anyio.move_on_after(_RECORD_SECONDS):  # the intent goes first, if the store allows
                while pager.unrecorded:
                    await self._recorded.next.wait()
            if failure := await pager.deliver(address, is_retry=failures > 0):
                first = _DOUBTFUL_RETRY_SECONDS if failure.maybe_sent else _FIRST_RETRY_SECONDS
                await anyio.sleep(backoff(failures, first, _LONGEST_RETRY_SECONDS))
            failures = failures + 1 if failure else 0
        self._served.remove(address)

    async def _keep_record(self) -> None:
        """On a full disk this waits, and nothing waits for it."""
        unrecorded = self._pager.unrecorded
        try:
            while True:
                while unrecorded:
                    event, details = unrecorded[0]
                    await self._wiring.store.run(Transaction.audit, "notifier", event, **details)
                    del unrecorded[0]
                    self._recorded.fire()
                await self._looked.next.wait()
        finally:
            await self._pager.save()


def _trouble_of(alert: Alert, control_installation: int | None) -> Trouble | None:
    key = alert.surface, alert.subject
    if key == OUTAGE:
        return Trouble.OUTAGE
    if key == disk.ALERT:
        return Trouble.DISK
    if key == no_token(control_installation) or (key == CONTROL_UNUSABLE and alert.cause is Refused):
        return Trouble.ACCESS
    if issubclass(alert.cause, Unauthorized):
        return Trouble.INSTALLATION if alert.surface == "minter" else Trouble.ACCESS
    return None
