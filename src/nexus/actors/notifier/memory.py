"""What has been pushed and what is still to go. In a file of its own, since the store needs free space."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from nexus.policy.troubles import Episode, Push, Trouble

_FILE_BYTES = 16_384


class Parcel(Struct):
    push: Push
    queued_at: float
    delivered: list[str] = []  # to the addresses with these ids
    doubts: dict[str, int] = {}  # by address id: the tries that failed, but may have arrived


class Memory(Struct):
    episodes: dict[Trouble, Episode] = {}
    parcels: list[Parcel] = []
    unrecorded: list[tuple[str, dict[str, str]]] = []  # events that the store has not taken yet


def load(file: Path) -> Memory:
    """Blocks. A damaged file costs at most a repeated push."""
    with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
        return msgspec.json.decode(file.read_bytes(), type=Memory)
    return Memory()


def save(file: Path, encoded: bytes) -> None:
    """Blocks. It is padded and written in place, which on most file systems takes no new space."""
    with suppress(OSError), os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as stream:
        stream.write(encoded.ljust(_FILE_BYTES))
        stream.truncate()
        os.fsync(stream.fileno())
