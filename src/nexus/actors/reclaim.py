"""Find the workspaces that hold nothing of their own, and remove them. A worker's conversation stays."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Literal

import anyio
from msgspec import Struct

from nexus.actors.wiring import Wiring
from nexus.actors.workspace import Workspace
from nexus.messages import Retire
from nexus.policy import keeping
from nexus.policy.keeping import Holdings, Occasion
from nexus.sandbox.bubblewrap import SandboxError
from nexus.sandbox.git import GitError
from nexus.sandbox.process import spawn
from nexus.store import Transaction, pins, workers
from nexus.store.workers import Tenancy

_RETIRE_SECONDS = 5
_BUSY = "it is in use"
_TOOLS_ENV = {"PATH": "/usr/bin:/bin"}
# These cope with any depth and with folders that the worker made read-only, and follow no link.
_REMOVE = 'chmod -R u+rwX -- "$1"; rm -rf --one-file-system -- "$1"'


class Finding(Struct):
    name: str
    thread: str | None
    action: Literal["keep", "reclaim", "reclaimed"] = "keep"
    reason: str | None = None
    is_unpublished: bool = False
    bytes: int | None = None


class Sweep:
    def __init__(self, wiring: Wiring, is_asked_for: bool = False) -> None:
        self._wiring = wiring
        self._state = wiring.state
        self._is_asked_for = is_asked_for

    async def run(self, reclaim: bool, only: Collection[str] | None = None) -> list[Finding]:
        wiring = self._wiring
        is_short = bool(await anyio.to_thread.run_sync(wiring.disk.shortage))
        occasion = Occasion(wiring.setup.config.limits.keep_days * 86_400, is_short, self._is_asked_for)
        if await wiring.store.run(pins.operator) is None:
            return []  # no workspace can be opened yet
        tenancies = await wiring.store.run(workers.tenancies)
        findings = []
        for name, is_plain in await anyio.to_thread.run_sync(self._folders):
            if only is not None and name not in only:
                continue
            if name not in tenancies or not is_plain:
                findings.append(Finding(name, None, reason="nexus did not make it"))
                continue
            folder = self._state.worker(name)
            if reclaim and await anyio.Path(folder, "trash").exists():  # a crash cut that short
                await _run("sh", "-c", _REMOVE, "sh", str(folder / "trash"))
            if await anyio.Path(folder, "workspace").exists():
                findings.append(await self._consider(tenancies[name], occasion, reclaim))
        return findings

    def _folders(self) -> list[tuple[str, bool]]:
        """Each with whether it and its workspace are real folders on the state folder's own disk."""

        def is_plain(path: Path) -> bool:
            return not (path.is_symlink() or path.is_mount() or path.is_file())

        with suppress(FileNotFoundError):
            folders = sorted(self._state.workers.iterdir())
            return [(path.name, is_plain(path) and is_plain(path / "workspace")) for path in folders]
        return []

    async def _consider(self, tenancy: Tenancy, occasion: Occasion, reclaim: bool) -> Finding:
        name, wiring = tenancy.name, self._wiring
        finding = Finding(name, tenancy.thread, reason=self._why_needed(tenancy, occasion))
        if self._is_asked_for:
            size = (await _run("du", "-sxB1", "--", str(self._state.worker(name) / "workspace"))).split("\t")[
                0
            ]
            finding.bytes = int(size) if size.isdecimal() else None
        if not finding.reason:
            await self._inspect(finding, tenancy, occasion)
        if not (reclaim and finding.action == "reclaim"):
            return finding

        # Only now is it worth ending an idle agent. With that gone, all is checked once more.
        if mailbox := wiring.channels.sessions.get(name):
            mailbox.idle.offer(Retire(name))
        finding.action, finding.reason = "keep", _BUSY
        with anyio.move_on_after(_RETIRE_SECONDS) as waiting:
            await wiring.tenancy[name].acquire()
        if waiting.cancelled_caught:
            return finding
        try:
            tenancy = (await wiring.store.run(workers.tenancies, name))[name]
            if not self._why_needed(tenancy, occasion) and await self._inspect(finding, tenancy, occasion):
                await self._remove(finding)
        finally:
            wiring.tenancy[name].release()
        return finding

    def _why_needed(self, tenancy: Tenancy, occasion: Occasion) -> str | None:
        idle = self._wiring.now() - tenancy.active_at
        return _BUSY if tenancy.is_busy else keeping.why_needed(tenancy.is_closed, idle, occasion)

    async def _inspect(self, finding: Finding, tenancy: Tenancy, occasion: Occasion) -> bool:
        """Say whether it may go, and put the reason in `finding`."""
        try:
            holdings = await self._holdings(tenancy.name)
        except (SandboxError, GitError, OSError) as error:
            finding.reason = f"it cannot be checked: {str(error)[:300]}"
            return False
        if work := keeping.unpublished(holdings):
            finding.reason, finding.is_unpublished = f"unpublished work ({work})", True
            return False
        idle = self._wiring.now() - tenancy.active_at
        if holdings.ignored_files and (
            why := keeping.why_ignored_files_stay(tenancy.is_closed, idle, occasion)
        ):
            finding.reason = why
            return False
        finding.action = "reclaim"
        finding.reason = "its thread is closed" if tenancy.is_closed else f"idle for {idle / 86_400:.0f} days"
        return True

    async def _holdings(self, name: str) -> Holdings:
        workspace = await Workspace.open(self._wiring, name)
        entries = await anyio.to_thread.run_sync(os.listdir, workspace.sandbox.workspace)
        if workspace.branch and entries:
            return await workspace.holdings()
        return Holdings(changed_files=len(entries))  # nothing in a scratch folder is on GitHub

    async def _remove(self, finding: Finding) -> None:
        folder = self._state.worker(finding.name)
        trash = folder / "trash"
        await self._wiring.store.run(
            Transaction.audit, "janitor", "reclaim", worker=finding.name, reason=finding.reason
        )
        try:
            # Renamed first, so that a crash leaves no half of a clone.
            await anyio.Path(folder, "workspace").rename(trash)
            with suppress(FileNotFoundError):
                await anyio.Path(trash).chmod(0o700)
                await anyio.Path(self._state.outgoing(finding.name)).rename(
                    trash / f"outgoing-{os.urandom(8).hex()}"
                )
        except OSError as error:
            finding.action, finding.reason = "keep", f"it cannot be removed: {error}"
            return
        await _run("sh", "-c", _REMOVE, "sh", str(trash))
        finding.action = "reclaimed"


async def _run(*argv: str) -> str:
    async with spawn(argv, _TOOLS_ENV) as child:
        return (await child.communicate()).text
