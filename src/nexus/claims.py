"""What the daemon takes from the machine for as long as it runs: its state folder and its sockets."""

import fcntl
import os
import resource
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nexus import disk
from nexus.config import Setup
from nexus.paths import Exit, Fatal, StateFolder
from nexus.sandbox import mounts

_DESCRIPTORS = 16_384


def make_room_for_connections() -> None:
    """Each of a worker's connections takes two descriptors here."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _DESCRIPTORS)), hard))


def refuse_remote(state: StateFolder) -> None:
    mountinfo = os.fsdecode(Path("/proc/self/mountinfo").read_bytes())
    if kind := disk.network_file_system(mounts.real(state.database), mountinfo):
        why = "where SQLite's locks and write-ahead log are not safe"
        fix = "move it to a local disk, and set NEXUS_STATE_DIR to that"
        raise Fatal(f"the state folder {state.root} is on {kind}, {why}; {fix}", Exit.BAD_CONFIG)


@contextmanager
def sole_use_of(state: StateFolder) -> Iterator[None]:
    """The kernel frees the lock however the daemon ends."""
    try:
        state.root.mkdir(parents=True, exist_ok=True)
        if (found := state.root.stat()).st_uid == os.getuid() and not found.st_mode & stat.S_ISVTX:
            state.root.chmod(0o700)  # it may have been made by hand
        lock = state.lock.open("a")
    except OSError as error:
        raise Fatal(f"the state folder {state.root} cannot be used: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Fatal(f"already running on {state.root}", Exit.RUNNING_OR_NOT) from None
        yield


@contextmanager
def webhook_socket(setup: Setup) -> Iterator[socket.socket | None]:
    if (port := setup.config.github.webhook_port) is None:
        yield None
        return
    try:
        listening = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = f"port {port} cannot be used ({os.strerror(error.errno or 0)}); choose another"
        raise setup.mistake("github.webhook_port", cause) from None
    with listening:
        yield listening


@contextmanager
def control_socket(state: StateFolder) -> Iterator[socket.socket]:
    state.socket.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listening:
        with state.socket_address() as address:
            listening.bind(address)
        state.socket.chmod(0o600)
        listening.listen()
        try:
            yield listening
        finally:
            state.socket.unlink(missing_ok=True)
