"""Copies the store's events to the action log, each exactly once."""

import mmap
import os
from pathlib import Path

import anyio
import msgspec

from nexus import logs
from nexus.actors.wiring import Wiring
from nexus.store import events
from nexus.supervision import Ready

_NOT_IN_ACTIVITY = ("ts", "agent", "event", "seq", "text", "content")


class AuditWriter:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._last_line = ""

    async def run(self, ready: Ready) -> None:
        self._last_line = await anyio.to_thread.run_sync(_last_whole_line, self._wiring.state.action_log)
        ready()
        try:
            while True:
                await self._flush()
                await self._wiring.channels.audit.drain()
        except anyio.get_cancelled_exc_class():
            with anyio.CancelScope(shield=True):
                await self._flush()
            raise

    async def _flush(self) -> None:
        while lines := await self._wiring.store.run(events.after, self._last_line):
            await anyio.to_thread.run_sync(_append, self._wiring.state.action_log, lines)
            self._last_line = lines[-1]


def _append(log: Path, lines: list[str]) -> None:
    with log.open("a", encoding="utf-8") as stream:
        stream.writelines(f"{line}\n" for line in lines)
        stream.flush()
        os.fsync(stream.fileno())
    for event in map(msgspec.json.decode, lines):
        details = (f"{key}={value}" for key, value in event.items() if value and key not in _NOT_IN_ACTIVITY)
        logs.activity(event["agent"], " ".join([event["event"], *details]))


def _last_whole_line(log: Path) -> str:
    """A line that a crash left unfinished is cut off; its event is still in the store."""
    with log.open("a+b") as stream:
        if stream.tell() == 0:
            return ""
        with mmap.mmap(stream.fileno(), 0) as content:
            end = content.rfind(b"\n")
            line = content[content.rfind(b"\n", 0, max(end, 0)) + 1 : max(end, 0)]
        stream.truncate(end + 1)
    return line.decode(errors="replace")
