"""Files on their way to the control repo's `assets/`."""

import os
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from tempfile import NamedTemporaryFile

import anyio

from nexus.model import Upload, Write, WriteState
from nexus.paths import StateFolder

MAX_UPLOAD_BYTES = 10 * 10**6


def stage(state: StateFolder, folder: str, name: str, content: bytes) -> Upload:
    """Keep a copy that nobody can change. Blocks. The path follows from the content."""
    plain = re.sub(r"[^A-Za-z0-9_.-]+", "-", name)[-100:]
    path = f"assets/{folder}/{sha256(content).hexdigest()[:16]}-{plain}"
    upload = Upload(path, sha256(path.encode()).hexdigest())
    keep(state.uploads / upload.key, content)
    return upload


def keep(file: Path, content: bytes) -> None:
    """Whole or not at all, and never over a file that is there. Blocks."""
    file.parent.mkdir(exist_ok=True)
    with NamedTemporaryFile(dir=file.parent, prefix=".") as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            file.hardlink_to(draft.name)


async def discard(state: StateFolder, write: Write) -> None:
    """The copy for an upload that has ended."""
    if isinstance(write.content, Upload) and write.state in (WriteState.DONE, WriteState.REFUSED):
        await anyio.Path(state.uploads / write.content.key).unlink(missing_ok=True)
