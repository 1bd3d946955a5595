"""Holds the poller's requests to its share of one installation's limits. Nothing else waits here."""

import math
from collections import deque
from enum import IntEnum
from statistics import median

import anyio

from nexus.actors.wiring import Wiring
from nexus.github.errors import quota_of
from nexus.net.client import Response
from nexus.policy import polling
from nexus.policy.polling import Accounts, Attention, Debt, Quota, Rank

_NO_WAIT_SECONDS = 0.001
_TIMED_RESPONSES = 9
_BURST_POLLS, _BURST_READS = 10, 48
_CONTROL_WAIT_SECONDS = 3
_SLOW_WORK_SECONDS = 0.45
_SCARCE = 0.2
_READS_IN_A_LOOK = 8  # any more are a backlog
_QUIET_LOOKS_AT_ONCE, _FEW_LOOKS = 10, 3


class _Line(IntEnum):
    """Each may run up one more burst of debt than the one before, and so never waits for that one."""

    LAST = 1
    FIRST = 2
    CONTROL = 3


# All else waits at `polling.MOST_POINTS`. Most polls give way before that, but not one that may bring a stop.
_MOST_POINTS = {_Line.LAST: 750, _Line.FIRST: 870, _Line.CONTROL: math.inf}


class _Allowance:
    def __init__(self, usual_cost: float, burst: int) -> None:
        self._burst = burst * usual_cost
        self.cost = self.usual_cost = usual_cost
        self._debt = Debt()
        self._lines = {line: anyio.Lock(fast_acquire=True) for line in _Line}

    async def take(self, line: _Line) -> None:
        burst = self._burst * line
        async with self._lines[line]:
            while (wait := self._debt.owed(anyio.current_time()) - burst) > _NO_WAIT_SECONDS:  # noqa: ASYNC110
                await anyio.sleep(wait)
            self._debt.add(anyio.current_time(), self.cost)


class Pace:
    def __init__(self, wiring: Wiring, installation: int, attention: Attention) -> None:
        self.polls = _Allowance(polling.POLL_SECONDS, _BURST_POLLS)
        self.reads = _Allowance(polling.READ_SECONDS, _BURST_READS)
        self.quiet_looks = anyio.Semaphore(_QUIET_LOOKS_AT_ONCE)
        self.quickest = math.inf
        self._wiring = wiring
        self.attention = attention
        self._subject = f"polling for installation {installation} is slowed"
        self._slow = f"GitHub is slow, so installation {installation} is polled less often"
        self._times: deque[float] = deque(maxlen=_TIMED_RESPONSES)
        self._quota: Quota | None = None
        # A noisy repo slows only itself. The quiet ones share one account, under None.
        self._accounts = Accounts()
        self._minute = wiring.github.minutes[installation]

    def end_alerts(self) -> None:
        for subject in (self._subject, self._slow):
            self._wiring.alerts.end("poller", subject)

    async def give_way(self, line: _Line) -> None:
        while self._minute.is_full(anyio.current_time(), _MOST_POINTS[line]):  # noqa: ASYNC110
            await anyio.sleep(1)

    async def afford(self, account: int | None) -> None:
        began = anyio.current_time()
        while (quota := self._quota) and (gap := polling.quota_gap(quota, self._wiring.now())):
            now = anyio.current_time()
            wait = self._accounts.wait(account, now, gap, quota)
            if account == self.attention.control and quota.remaining > quota.limit * _SCARCE:
                wait = min(wait, began + _CONTROL_WAIT_SECONDS - now)  # a stop must get through
            if wait <= _NO_WAIT_SECONDS:
                return
            cause = f"{quota.remaining} of {quota.limit} requests are left for this hour"
            self._wiring.alerts.begin("poller", self._subject, cause, quota.resets_at - self._wiring.now())
            await anyio.sleep(min(wait, _CONTROL_WAIT_SECONDS))

    def note(self, account: int | None, response: Response) -> None:
        self._quota = quota_of(response.headers) or self._quota
        self._times.append(response.seconds)
        self.quickest = min(self.quickest, response.seconds)
        work = polling.work_in(median(self._times), self.quickest)
        for allowance in (self.polls, self.reads):
            allowance.cost = polling.cost(allowance.usual_cost, work, self.attention.has_quiet)
        if work >= _SLOW_WORK_SECONDS and len(self._times) == _TIMED_RESPONSES:
            self._wiring.alerts.begin("poller", self._slow, f"it takes {median(self._times):.1f} s to answer")
        elif self.polls.cost == self.polls.usual_cost:
            self._wiring.alerts.end("poller", self._slow)
        if not (gap := polling.quota_gap(self._quota, self._wiring.now())):
            self._accounts = Accounts()
            self._wiring.alerts.end("poller", self._subject)
        elif response.status != 304:
            self._accounts.spend(account, anyio.current_time(), gap)


class LookPacer:
    """For the requests of one look at one repo."""

    def __init__(
        self, pace: Pace, repo_id: int, rank: Rank, is_urgent: bool, has_changed: bool = False
    ) -> None:
        self._pace = pace
        self._account = None if rank is Rank.QUIET and not is_urgent else repo_id
        # A change that is known counts for more than a poll on the off chance, unless there are many.
        is_one_of_few = has_changed and pace.quiet_looks.value > _QUIET_LOOKS_AT_ONCE - _FEW_LOOKS
        self._line = _Line.FIRST if rank is Rank.FIRST or is_urgent or is_one_of_few else _Line.LAST
        if repo_id == pace.attention.control:
            self._line = _Line.CONTROL
        self._reads = 0

    async def before(self, is_poll: bool) -> None:
        await self._pace.afford(self._account)
        await self._pace.give_way(self._line)
        self._reads += not is_poll
        if is_poll:
            await self._pace.polls.take(self._line)
        elif self._reads <= _READS_IN_A_LOOK:
            await self._pace.reads.take(self._line)
        else:
            await self._pace.polls.take(_Line.LAST)
            await self._pace.reads.take(_Line.LAST)

    def after(self, response: Response) -> None:
        self._pace.note(self._account, response)
