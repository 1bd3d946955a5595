"""Keeps the dashboard on the overview issue true, with few edits."""

import secrets
from itertools import count

import anyio

from nexus.actors.outlook import Outlook
from nexus.actors.overview.board import read_board
from nexus.actors.wiring import Wiring
from nexus.model import Dashboard, WriteState
from nexus.policy import dashboard
from nexus.policy.pacing import HOUR, Allowance, is_busy
from nexus.store import Transaction, outbox, overview, repos
from nexus.supervision import Ready, backoff

_GATHER_SECONDS = 2  # one change is mostly followed by others
_LOOK_AGAIN_SECONDS = 30  # nothing announces midnight, or an alert's end
_DETAIL_SECONDS = 300  # between edits that change only spending or progress
_LONGEST_WAIT_SECONDS = 3600  # after GitHub has refused edits
_EDITS_AT_ONCE, _SECONDS_AN_EDIT = 20, 60  # of GitHub's 500 writes an hour


class Overview:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._store = wiring.store
        self._edits = Allowance(_EDITS_AT_ONCE, 1 / _SECONDS_AN_EDIT)
        self._shown: str | None = None
        self._gist: object = None
        self._edited = float("-inf")
        self._refusals = 0

    async def run(self, ready: Ready) -> None:
        ready()
        for looks in count():
            if self._wiring.unpolled is not None:  # so the control repo is known
                break
            await anyio.sleep(min(looks / 50, _GATHER_SECONDS))
        if write_id := await self._store.run(_left_over):
            await self._see_through(write_id)
        while True:
            changed = self._store.next_change
            is_put_off = await self._refresh()
            with anyio.move_on_after(0 if is_put_off else _LOOK_AGAIN_SECONDS):
                await changed.wait()
            await anyio.sleep(_GATHER_SECONDS)

    async def _refresh(self) -> bool:
        """Says whether an edit is due, and was put off."""
        wiring = self._wiring
        board = await self._store.run(read_board, Outlook.of(wiring), wiring.github.endpoints.web)
        text, gist, now = dashboard.render(board), dashboard.gist(board), anyio.current_time()
        if text == self._shown or (gist == self._gist and now < self._edited + _DETAIL_SECONDS):
            return False
        if wiring.setup.config.github.pace and not await self._has_room(now):
            return True
        self._gist, self._edited = gist, now
        await self._see_through(await self._store.run(_queue, text))
        return False

    async def _has_room(self, now: float) -> bool:
        is_overdue = now >= self._edited + _SECONDS_AN_EDIT
        if not is_overdue and await self._store.run(_is_busy, self._wiring.now()):
            return False
        return self._edits.take(now)

    async def _see_through(self, write_id: int) -> None:
        """One edit at a time, so that an outage piles none up."""
        write = await self._store.until(outbox.settled, write_id)
        assert isinstance(write.content, Dashboard)
        if write.state is WriteState.DONE:
            self._shown, self._refusals = write.content.body, 0
        else:
            self._gist, self._refusals = None, self._refusals + 1
            await anyio.sleep(backoff(self._refusals, _GATHER_SECONDS, _LONGEST_WAIT_SECONDS))


def _left_over(tx: Transaction) -> int | None:
    """The last edit before this start, unless it came to nothing or was for another control repo."""
    write = outbox.get(tx, write_id) if (write_id := overview.last_write(tx)) else None
    if write is None or write.state is WriteState.REFUSED or write.thread.repo_id != repos.control(tx).id:
        return None
    return write.id


def _is_busy(tx: Transaction, now: float) -> bool:
    return is_busy(outbox.last_sent(tx, repos.control(tx).installation, now - HOUR), now)


def _queue(tx: Transaction, text: str) -> int:
    write_id = outbox.add(
        tx, outbox.in_control(tx, outbox.OVERVIEW), Dashboard(text), key=secrets.token_hex(16)
    )
    overview.set_last_write(tx, write_id)
    return write_id
