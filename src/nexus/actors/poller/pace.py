"""Holds the poller's requests to its share of one installation's limits. Nothing else waits here."""

import math
from collections import defaultdict, deque
from statistics import median

import anyio

from nexus.actors.wiring import Wiring
from nexus.github.errors import quota_of
from nexus.net.client import Response
from nexus.policy import polling
from nexus.policy.polling import Attention, Debt, Quota, Rank

_TIMED_RESPONSES = 9
_BURST_REQUESTS = 12  # and twice as many for those that go first
_BURST_POINTS = 4
_READS_IN_A_LOOK = 8  # any more are a backlog
_QUIET_LOOKS_AT_ONCE = 10


class _Allowance:
    def __init__(self, usual_cost: float) -> None:
        self.cost = self.usual_cost = usual_cost
        self._debt = Debt()
        self._lines = anyio.Lock(fast_acquire=True), anyio.Lock(fast_acquire=True)

    async def take(self, goes_first: bool, requests: float = 1) -> None:
        burst = _BURST_REQUESTS * self.usual_cost * (1 + goes_first)
        async with self._lines[goes_first]:
            while (wait := self._debt.owed(anyio.current_time()) - burst) > 0:  # noqa: ASYNC110
                await anyio.sleep(wait)
            self._debt.add(anyio.current_time(), self.cost * requests)


class Pace:
    def __init__(self, wiring: Wiring, installation: int, attention: Attention) -> None:
        self.polls, self.reads = _Allowance(polling.POLL_SECONDS), _Allowance(polling.READ_SECONDS)
        self.quiet_looks = anyio.Semaphore(_QUIET_LOOKS_AT_ONCE)
        self.quickest = math.inf
        self._wiring = wiring
        self._attention = attention
        self._subject = f"polling for installation {installation} is slowed"
        self._times: deque[float] = deque(maxlen=_TIMED_RESPONSES)
        self._quota: Quota | None = None
        # A noisy repo slows only itself. The quiet ones share one account, under None.
        self._accounts: defaultdict[int | None, Debt] = defaultdict(Debt)

    async def afford(self, account: int | None) -> None:
        while account in self._accounts and (gap := self._gap()):
            assert self._quota
            if (wait := self._accounts[account].owed(anyio.current_time()) - _BURST_POINTS * gap) <= 0:
                return
            left = self._quota.resets_at - self._wiring.now()
            cause = f"{self._quota.remaining} of {self._quota.limit} requests are left for this hour"
            self._wiring.alerts.begin("poller", self._subject, cause, left)
            await anyio.sleep(min(wait, left))

    def note(self, account: int | None, response: Response) -> None:
        self._quota = quota_of(response.headers) or self._quota
        self._times.append(response.seconds)
        self.quickest = min(self.quickest, response.seconds)
        work = polling.work_in(median(self._times), self.quickest)
        for allowance in (self.polls, self.reads):
            allowance.cost = polling.cost(allowance.usual_cost, work, self._attention.has_quiet)
        if not (gap := self._gap()):
            self._accounts.clear()
            self._wiring.alerts.end("poller", self._subject)
        elif response.status != 304:
            self._accounts[account].add(anyio.current_time(), gap)

    def _gap(self) -> float:
        gap, now = polling.quota_gap(self._quota, self._wiring.now()), anyio.current_time()
        return gap and gap * max(1, sum(bool(debt.owed(now)) for debt in self._accounts.values()))


class LookPacer:
    """For the requests of one look at one repo."""

    def __init__(self, pace: Pace, repo_id: int, rank: Rank, is_urgent: bool) -> None:
        self._pace = pace
        self._account = None if rank is Rank.QUIET and not is_urgent else repo_id
        self._goes_first = rank is Rank.FIRST or is_urgent
        self._reads = 0

    async def before(self, is_poll: bool) -> None:
        await self._pace.afford(self._account)
        self._reads += not is_poll
        if is_poll:
            await self._pace.polls.take(self._goes_first)
        elif self._reads <= _READS_IN_A_LOOK:
            await self._pace.reads.take(self._goes_first)
        else:
            await self._pace.polls.take(goes_first=False)
            await self._pace.reads.take(goes_first=False, requests=0.5)

    def after(self, response: Response) -> None:
        self._pace.note(self._account, response)
