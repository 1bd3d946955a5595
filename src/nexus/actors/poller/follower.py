"""Decides when one repo is looked at: by the clock while it is in use, else when something says so."""

import math
import random
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import anyio

from nexus.actors.patience import persist
from nexus.actors.poller.pace import LookPacer, Pace
from nexus.actors.poller.watch import Renamed, RepoWatch
from nexus.actors.wiring import Wiring
from nexus.github.client import paced_by
from nexus.github.errors import GitHubError, Refused
from nexus.github.glance import Newest
from nexus.model import Identity, Repo
from nexus.policy.polling import Attention, Rank
from nexus.store import repos

_REFUSED_WAIT_SECONDS = 30
_WAIT_FOR_TICK_SECONDS = 1
_LISTEN_SECONDS = 2
_SWEEP_SECONDS = 600
_QUIET_SWEEP_SECONDS = 6 * 3600
_MISSES_BEFORE_A_LOOK = 2


class Follower:
    def __init__(
        self,
        wiring: Wiring,
        repo: Repo,
        who: Identity,
        attention: Attention,
        pace: Pace | None,
        moved: Callable[[], None],
    ) -> None:
        self.repo = repo
        self.scope = anyio.CancelScope()
        self.glanced_at = -math.inf
        self.waits_since = math.inf  # for a look at a change that a glance has found
        self._wiring = wiring
        self._attention = attention
        self._pace = pace
        self._moved = moved
        self._watch_anew = partial(RepoWatch, wiring, who=who, beside_reads=self._listen_for_stops)
        self._watch = self._watch_anew(repo)
        self._nap, self._quiet_look = anyio.CancelScope(), anyio.CancelScope()
        self._is_wanted = self.rank is not Rank.QUIET
        self._is_urgent = False
        self._newest: Newest | None = None
        self._misses = 0
        self._spread = random.uniform(0.75, 1.25)  # so that the sweeps do not come together
        self._first_sweep = anyio.current_time() + random.uniform(0, _QUIET_SWEEP_SECONDS)

    @property
    def rank(self) -> Rank:
        return self._attention.rank(self.repo.id) if self._pace else Rank.FIRST

    def wake(self) -> None:
        self._is_wanted = True
        self._nap.cancel()

    def reschedule(self) -> None:
        """`poll_seconds` may have changed."""
        if self.rank is not Rank.QUIET:
            self._nap.cancel()

    def promote(self) -> None:
        """It is no longer to wait in line with the quiet ones."""
        self._quiet_look.cancel()
        self.wake()

    def hint(self) -> None:
        """GitHub says that the operator has just written here."""
        self._watch.expect(int(self._wiring.now()))
        self._is_urgent = True
        self.promote()

    def take_glance(self, newest: Newest | None) -> None:
        """None if the glance failed for this repo. It is then asked by itself, which also shows why."""
        if newest is None:
            self._misses += 1
            if self._misses >= _MISSES_BEFORE_A_LOOK or self._newest is None:
                self.wake()
            return
        before, self._newest, self._misses = self._newest, newest, 0
        has_news = newest != before if before else self._watch.may_lack(max(newest))
        if has_news:
            self._watch.expect(max(newest))
            self.waits_since = anyio.current_time()
            self.wake()
        elif before is None and not self._is_wanted:
            self._wiring.note_polled(self.repo.id)

    def take_peek(self, operator_wrote_at: int) -> None:
        self.waits_since = math.inf
        if self._watch.may_lack(operator_wrote_at):
            self.hint()

    async def run(self) -> None:
        wiring, refusal = self._wiring, f"{self.repo.name} cannot be read"
        was_missing = False
        with self.scope:
            # A new watch begins on GitHub's next whole second. Be ready only once that has come.
            await anyio.sleep(min(1, max(0, self.repo.watched_since - wiring.now())))
            while True:
                await self._wait()
                try:
                    if await persist(wiring.alerts, "poller", self.repo.name, self._look):
                        self._attention.note_use(self.repo.id)
                    if not self._is_wanted:  # or the look was cut short, or is out of date
                        self.waits_since, was_missing = math.inf, False
                        wiring.alerts.end("poller", refusal)
                    if not self._quiet_look.cancelled_caught:
                        wiring.note_polled(self.repo.id)
                except Renamed:
                    self._watch = self._watch_anew(await wiring.store.run(repos.get, self.repo.id))
                    self._moved()  # the configured name may now be another repo's
                    self.wake()
                except GitHubError as error:
                    if isinstance(error, Refused) and error.status == 404 and not was_missing:
                        was_missing = True
                        self._moved()  # it may only have left a wildcard, which is no problem
                    else:
                        wiring.alerts.begin("poller", refusal, error)
                    wiring.note_polled(self.repo.id)
                    await anyio.sleep(_REFUSED_WAIT_SECONDS)
                    self.wake()
        wiring.alerts.end("poller", refusal)
        self._watch.end_alert()

    async def _wait(self) -> None:
        if not self._is_wanted and (due := self._next_look()) > anyio.current_time():
            with anyio.CancelScope() as self._nap:
                await anyio.sleep_until(due)

    def _next_look(self) -> float:
        if self.rank is Rank.QUIET:
            return min(self._watch.next_due, self._sweep_due)
        interval = self._wiring.setup.config.github.poll_seconds
        if self._pace:
            interval = max(interval, self._attention.least_interval(self.repo.id, self._pace.polls.cost))
        # All on the same tick, since waking up costs more than the request.
        tick = interval and (anyio.current_time() // interval + 1) * interval
        return min(tick, self._watch.next_due + _WAIT_FOR_TICK_SECONDS)

    @property
    def _sweep_due(self) -> float:
        if self._watch.swept_at is None:
            return self._first_sweep
        period = _QUIET_SWEEP_SECONDS if self.rank is Rank.QUIET else _SWEEP_SECONDS
        return self._watch.swept_at + period * self._spread

    async def _look(self) -> bool:
        rank, pace, is_urgent = self.rank, self._pace, self._is_urgent
        self._is_wanted = self._is_urgent = False
        self._quiet_look = anyio.CancelScope()
        if rank is not Rank.QUIET:
            self._newest = None  # once it is quiet again, a glance is judged by what has been read
        has_changed = self.waits_since < math.inf
        with paced_by(LookPacer(pace, self.repo.id, rank, is_urgent, has_changed) if pace else None):
            if pace and rank is Rank.QUIET and not is_urgent:
                with self._quiet_look:
                    async with pace.quiet_looks:
                        return await self._watch.look(sweep=anyio.current_time() >= self._sweep_due)
                return False
            return await self._watch.look(sweep=anyio.current_time() >= self._sweep_due)

    async def _listen_for_stops(self) -> None:
        """Beside a read that takes long. Whatever goes wrong here, that read or the next meets it too."""
        while True:
            await anyio.sleep(_LISTEN_SECONDS)
            if self.repo.is_control or self.repo.id in self._attention.at_work:
                pacer = (
                    LookPacer(self._pace, self.repo.id, self.rank, is_urgent=False) if self._pace else None
                )
                with suppress(GitHubError), paced_by(pacer):
                    await self._watch.look_for_stops()
