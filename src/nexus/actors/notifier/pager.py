"""Queues pushes and delivers them. It needs neither the store nor the tree, and outlives both."""

import time
from collections.abc import Collection, Mapping
from pathlib import Path

import anyio
import msgspec

from nexus import logs, texts
from nexus.actors.notifier import addresses, memory
from nexus.actors.notifier.addresses import Address, Failure
from nexus.actors.notifier.memory import Memory, Parcel
from nexus.config.vault import Vault
from nexus.paths import Exit, Fatal, StateFolder
from nexus.policy import dashboard
from nexus.policy.troubles import Lookout, Push, Trouble
from nexus.supervision import Signal, together

_SURFACE = "notifier"
_MOST_PARCELS, _MOST_UNRECORDED = 20, 40
_TRIED_FOR_SECONDS = 86_400
_MOST_DOUBTS = 3
_LAST_WORDS_SECONDS = 15


class Pager:
    def __init__(self, secrets_folder: Path, state: StateFolder, alerts: logs.Alerts, vault: Vault) -> None:
        self.addresses: list[Address] = []
        self.readdressed = Signal()
        self._secrets_folder = secrets_folder
        self._file = state.root / "pushes.json"
        self._alerts = alerts
        self._vault = vault
        kept = memory.load(self._file)
        self.unrecorded = kept.unrecorded
        self._parcels = kept.parcels
        self._lookout = Lookout(kept.episodes)
        self._happened: dict[Trouble, str] = {}
        self._saved = b""
        self._saving = anyio.Lock()

    def happened(self, trouble: Trouble, actor: str = "") -> None:
        """For a trouble that is an event rather than a state."""
        if self.addresses:
            self._happened[trouble] = actor

    def observe(self, standing: Mapping[Trouble, str], unknown: Collection[Trouble] = ()) -> None:
        present, self._happened, now = {**standing, **self._happened}, {}, time.time()
        for push in self._lookout.observe(present, now, unknown):
            self._parcels.append(Parcel(push, now))
            self._note("push-intent", **_details(push))
        for parcel in list(self._parcels):
            if self.addresses and not any(_is_due(parcel, address) for address in self.addresses):
                self._parcels.remove(parcel)
            elif now > parcel.queued_at + _TRIED_FOR_SECONDS or len(self._parcels) > _MOST_PARCELS:
                self._parcels.remove(parcel)
                self._note("push-dropped", **_details(parcel.push))

    def next_for(self, address: Address) -> Parcel | None:
        return next((parcel for parcel in self._parcels if _is_due(parcel, address)), None)

    async def read_addresses(self) -> None:
        found = await anyio.to_thread.run_sync(addresses.read, self._secrets_folder)
        if found != self.addresses:
            await anyio.to_thread.run_sync(self._vault.refresh)
            for address in self.addresses:
                self._show(address, None)
            self.addresses = found
            self.readdressed.fire()

    async def check(self, address: Address) -> None:
        if (failure := await address.check()) and address in self.addresses:
            self._show(address, failure)

    async def deliver(self, address: Address, is_retry: bool = False) -> Failure | None:
        """Send it all that it is due, in order, up to one that is to be tried again."""
        while parcel := self.next_for(address):
            push = parcel.push
            kind = "failure" if push.is_emergency else "success" if push.is_all_clear else "warning"
            failure = await address.send(*push.words(dashboard.minute(push.at)), kind)
            if address in self.addresses:  # else nothing would end the alert
                self._show(address, failure)
            if not (failure and is_retry):
                self._note_outcome(address, failure, _details(push))
            if failure is None:
                parcel.delivered.append(address.id)
            elif failure.maybe_sent:
                parcel.doubts[address.id] = parcel.doubts.get(address.id, 0) + 1
            await self.save()
            if failure and _is_due(parcel, address):
                return failure
            if failure:
                self._note("push-dropped", **_details(push), to=address.label)
            is_retry = False
        return None

    async def test(self) -> list[dict[str, object]]:
        await self.read_addresses()
        if not (tried := self.addresses):
            raise Fatal(texts.PUSH_NO_URL, Exit.BAD_CONFIG)
        outcomes: dict[Address, dict[str, object]] = {}

        async def attempt(address: Address) -> None:
            title, body = texts.PUSH_TEST
            kind = "info" if address.takes_routine else "failure"
            failure = await address.send(title, body.format(to=address.label), kind)
            self._show(address, failure)
            self._note_outcome(address, failure, {"about": "test"})
            problem, is_mistake = (failure.problem, failure.is_mistake) if failure else (None, False)
            outcomes[address] = {"problem": problem, "is_mistake": is_mistake}

        async with together() as tasks:
            for address in tried:
                tasks.start_soon(attempt, address)
        return [{"to": address.label, **outcomes[address]} for address in tried]

    async def last_words(self) -> None:
        """The daemon is about to exit on a fault. What does not get through goes after the next start."""
        await self.read_addresses()
        if self.addresses:
            self.observe({Trouble.DIED: ""}, unknown=set(Trouble) - {Trouble.DIED, *self._happened})
            await self.save()
            with anyio.move_on_after(_LAST_WORDS_SECONDS):
                async with together() as tasks:
                    for address in self.addresses:
                        tasks.start_soon(self.deliver, address)
            await self.save()

    async def save(self) -> None:
        with anyio.CancelScope(shield=True):
            async with self._saving:
                encoded = msgspec.json.encode(Memory(self._lookout.episodes, self._parcels, self.unrecorded))
                if encoded != self._saved:
                    await anyio.to_thread.run_sync(memory.save, self._file, encoded)
                    self._saved = encoded

    def _show(self, address: Address, failure: Failure | None) -> None:
        subject = f"pushes to {address.label} fail"
        if failure:
            self._alerts.begin(_SURFACE, subject, failure.problem)
        else:
            self._alerts.end(_SURFACE, subject)

    def _note_outcome(self, address: Address, failure: Failure | None, details: dict[str, str]) -> None:
        if failure:
            self._note("push-failed", **details, to=address.label, cause=failure.problem)
        else:
            self._note("push", **details, to=address.label)

    def _note(self, event: str, **details: str) -> None:
        if len(self.unrecorded) < _MOST_UNRECORDED:
            self.unrecorded.append((event, {**details, "at": logs.timestamp()}))


def _is_due(parcel: Parcel, address: Address) -> bool:
    is_done = address.id in parcel.delivered or parcel.doubts.get(address.id, 0) >= _MOST_DOUBTS
    return (address.takes_routine or parcel.push.is_emergency) and not is_done


def _details(push: Push) -> dict[str, str]:
    level = "emergency" if push.is_emergency else "all-clear" if push.is_all_clear else "routine"
    return {"about": push.about.value, "level": level}
