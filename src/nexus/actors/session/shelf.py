"""The folder that holds a worker's attachments. Every call here blocks."""

import secrets
from contextlib import suppress
from pathlib import Path

from nexus.policy.attachments import Attachment, file_name

MAX_FOLDER_BYTES = 200 * 10**6
_SNIFFED_BYTES = 1024


def find(folder: Path, attachment: Attachment) -> tuple[str, int] | None:
    """The name and size of its file, which from now on counts as the newest."""
    for file in folder.glob(f"{attachment.stem}*"):
        file.touch()
        return file.name, file.stat().st_size
    return None


def put(folder: Path, attachment: Attachment, content: bytes | bytearray) -> str:
    """Returns the file's name, under which it appears only once it is whole."""
    folder.mkdir(parents=True, exist_ok=True)
    _make_room(folder, len(content))
    name = file_name(attachment, bytes(content[:_SNIFFED_BYTES]))
    unfinished = folder / f".{secrets.token_hex(8)}"
    try:
        unfinished.write_bytes(content)
        unfinished.replace(folder / name)
    finally:
        unfinished.unlink(missing_ok=True)
    return name


def _make_room(folder: Path, size: int) -> None:
    with suppress(FileNotFoundError):  # another fetch is making room too
        for file in sorted(folder.iterdir(), key=lambda file: file.stat().st_mtime_ns, reverse=True):
            if (size := size + file.stat().st_size) > MAX_FOLDER_BYTES:
                file.unlink()
