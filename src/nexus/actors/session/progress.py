"""A worker's status comment. Its edits come ever further apart, and each holds the latest words."""

import secrets
from typing import Annotated

import anyio
from anyio.abc import TaskGroup
from msgspec import Meta, Struct

from nexus import texts
from nexus.actors.wiring import Wiring
from nexus.model import Comment, Directive
from nexus.policy import dashboard
from nexus.policy.defusing import disowned
from nexus.store import Transaction, directives, outbox
from nexus.supervision import Signal

_FIRST_GAP_SECONDS, _LONGEST_GAP_SECONDS = 5, 300


class ProgressArguments(Struct, forbid_unknown_fields=True):
    text: Annotated[str, Meta(pattern=r"\S", max_length=4000)]


class Progress:
    def __init__(self, wiring: Wiring, tasks: TaskGroup) -> None:
        self._wiring = wiring
        self._tasks = tasks
        self._unsent: tuple[Directive, str] | None = None
        self._noted = Signal()
        self._sending: anyio.CancelScope | None = None

    async def note(self, directive: Directive, arguments: ProgressArguments) -> str:
        self._unsent = directive, self._wiring.vault.clean(disowned(arguments.text))
        self._noted.fire()
        if self._sending is None:
            self._sending = anyio.CancelScope()
            self._tasks.start_soon(self._keep_sending, self._sending)
        return texts.PROGRESS_NOTED

    async def end_turn(self) -> None:
        if self._sending:
            await self._send()
            self._sending.cancel()
            self._sending = None

    async def _keep_sending(self, scope: anyio.CancelScope) -> None:
        gap = _FIRST_GAP_SECONDS
        with scope:
            while True:
                if self._unsent is None:
                    await self._noted.next.wait()
                await self._send()
                await anyio.sleep(gap)
                gap = min(2 * gap, _LONGEST_GAP_SECONDS)

    async def _send(self) -> None:
        unsent, self._unsent = self._unsent, None
        if unsent:
            await self._wiring.store.run(_queue, *unsent, self._wiring.now())


def _queue(tx: Transaction, directive: Directive, text: str, now: float) -> None:
    assert directive.worker
    if not directives.note_progress(tx, directive, text):
        return
    thread = directives.own_thread(tx, directive)
    for older in outbox.unsent_progress(tx, thread):
        outbox.refuse(tx, older, texts.SUPERSEDED)
    body = texts.PROGRESS.format(worker=directive.worker, time=dashboard.minute(now), text=text)
    comment, key = Comment(body, is_progress=True), secrets.token_hex(16)
    write_id = outbox.add(tx, thread, comment, directive.id, directive.worker, key=key)
    tx.audit(directive.worker, "tool", tool="progress", directive=directive.id, write=write_id)
