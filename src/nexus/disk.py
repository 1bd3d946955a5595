"""The disk under the state folder: whether it is fit, whether it has room, and waiting until it has."""

import errno
import os
import re
import shutil
import sqlite3
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import anyio

from nexus.logs import Alerts
from nexus.paths import StateFolder

T = TypeVar("T")

ALERT = ("disk", "new work waits")
_MB = 10**6
_USUAL_MIN_FREE = 1000 * _MB
_RESERVE = 16 * _MB
_RETRY_SECONDS = 0.5
_REFUSAL_STANDS_SECONDS = 3  # a quota shows only as a write that fails
_SQLITE_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)
_OVER_THE_NETWORK = re.compile(
    r"nfs4?|cifs|smb3?|smbfs|9p|afs|lustre|gpfs|beegfs|panfs|wekafs|ceph|glusterfs"
    r"|fuse\.(sshfs|glusterfs|ceph(-fuse)?|s3fs|gcsfuse|rclone|juicefs)"
)


class Disk:
    def __init__(self, state: StateFolder, min_free_mb: float | None, alerts: Alerts) -> None:
        self._state = state
        self._alerts = alerts
        self._size = shutil.disk_usage(state.root).total
        self._reserve = int(min(_RESERVE, self._size / 50))
        self._refused_until = 0.0
        self.require(min_free_mb)

    def require(self, min_free_mb: float | None) -> None:
        self._min_free = min(_USUAL_MIN_FREE, self._size / 20) if min_free_mb is None else min_free_mb * _MB

    async def check(self, only_if_full: bool = False) -> str | None:
        return await anyio.to_thread.run_sync(self.shortage, only_if_full)

    def shortage(self, only_if_full: bool = False) -> str | None:
        """Why no turn may start, if so. When it is full, little more than the reserve is left."""
        free = shutil.disk_usage(self._state.root).free
        if free < self._min_free and (free < 2 * self._reserve or not only_if_full):
            return f"the disk has {free / _MB:.0f} MB free, and nexus needs {self._min_free / _MB:.0f} MB"
        return "the disk is full" if time.monotonic() < self._refused_until else None

    def keep_reserve(self) -> None:
        """Hold some room while there is plenty, and give it up so that a full disk can still be reported."""
        if self.shortage(only_if_full=True):
            self._state.reserve.unlink(missing_ok=True)
        elif not self.shortage() and not self._state.reserve.exists():
            with suppress(OSError), self._state.reserve.open("wb") as reserve:
                os.posix_fallocate(reserve.fileno(), 0, self._reserve)

    async def when_there_is_room(self, write: Callable[[], Awaitable[T]]) -> T:
        """Repeat `write`, which must be whole or not at all, for as long as the disk is full."""
        while True:
            try:
                return await write()
            except (OSError, sqlite3.OperationalError) as error:
                if not is_full(error):
                    raise
                self._refused_until = time.monotonic() + _REFUSAL_STANDS_SECONDS
                await anyio.Path(self._state.reserve).unlink(missing_ok=True)
                self._alerts.begin(*ALERT, f"the disk is full ({error})")
            await anyio.sleep(_RETRY_SECONDS)


def is_full(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return getattr(error, "sqlite_errorcode", None) in _SQLITE_FULL


def network_file_system(path: Path, mountinfo: str) -> str | None:
    """The type of the file system that holds `path`, if it is a remote one."""
    mounts = {}
    for line in mountinfo.split("\n")[:-1]:
        place = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), line.split(" ")[4])
        mounts[Path(place)] = line.partition(" - ")[2].split(" ")[0]  # a later mount covers an earlier one
    kind = next((mounts[place] for place in (path, *path.parents) if place in mounts), "")
    return kind if _OVER_THE_NETWORK.fullmatch(kind) else None
