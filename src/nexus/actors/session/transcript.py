"""What `nexus logs` shows."""

from pathlib import Path

import anyio
import msgspec

from nexus.logs import timestamp
from nexus.messages import TranscriptLine
from nexus.policy.prompt import capped


class Transcript:
    def __init__(self, path: Path) -> None:
        self._path = path

    async def keep(self, kind: str, text: str) -> None:
        await anyio.to_thread.run_sync(self._append, TranscriptLine(timestamp(), kind, text))

    async def note(self, kind: str, text: str) -> None:
        """For the steps on the way, which are cut if long."""
        await self.keep(kind, capped(text))

    def _append(self, line: TranscriptLine) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab") as stream:
            stream.write(msgspec.json.encode(line) + b"\n")
