"""Which repos are polled how often, so that polling takes at most half of each of GitHub's limits."""

import math
from collections.abc import Iterable
from enum import Enum, auto

from msgspec import Struct

from nexus.policy.pacing import HOUR

REPOS_IN_USE = 5

# GitHub allows each endpoint 900 requests a minute, 304s included.
POLL_SECONDS = 1 / 6.8  # what a request for an issue list costs
READ_SECONDS = 1 / 5  # and what any other read costs
# Should it count them over all endpoints, a short wait of our own is better than its minute.
MOST_POINTS = 850
_WRITE_POINTS = 5
_LONGEST_COST_SECONDS = 2
# It works 90 s a minute for an installation, 60 of them on GraphQL, and says to go by response times.
_WORK_SHARE, _GLANCE_WORK_SHARE = 0.75, 0.45
_LONGEST_ROUND_TRIP = 0.3  # the rest of even the quickest response is work

# Shares of an hourly quota: spent freely, spread over the rest of the hour, and trickled beyond that.
_FREELY, _SPREAD, _TRICKLE = 0.25, 0.17, 0.04
_LEAST_CREDIT, _MOST_CREDIT = 8, 20  # points that a repo may spend at once, so that a look can finish
_GLANCE_POINT_SHARE = 0.4
_USUAL_QUOTA = 5000

MOST_IN_A_GLANCE, MOST_IN_A_PEEK = 50, 12  # what one point buys
_FEWEST_IN_A_GLANCE = 5
_GLANCE_SECONDS = 2.5  # GitHub gives up on a query after 10
_ROUND_SECONDS = 4


class Quota(Struct, frozen=True):
    limit: int
    remaining: int
    resets_at: int


class Debt:
    """A leaky bucket: what is spent is paid off by the time that passes."""

    def __init__(self) -> None:
        self._until = -math.inf

    def owed(self, now: float) -> float:
        return max(0, self._until - now)

    def add(self, now: float, seconds: float) -> None:
        self._until = max(self._until, now) + seconds


class Minute:
    """The REST points that all of nexus has spent in the last minute, or a little more."""

    def __init__(self) -> None:
        self._by_second: dict[int, int] = {}

    def add(self, now: float, writes: bool) -> None:
        if (second := int(now)) not in self._by_second:
            self._by_second = {then: n for then, n in self._by_second.items() if then >= second - 60}
            self._by_second[second] = 0
        self._by_second[second] += _WRITE_POINTS if writes else 1

    def is_full(self, now: float, most: float) -> bool:
        recent = (points for then, points in self._by_second.items() if then >= int(now) - 60)
        return most < math.inf and sum(recent) >= most


class Accounts:
    """The points that each spender owes. Those in debt pay off one point between them in each gap."""

    def __init__(self) -> None:
        self._owed: dict[int | None, float] = {}
        self._paid_until = 0.0

    def spend(self, account: int | None, now: float, gap: float) -> None:
        self._pay_off(now, gap)
        self._owed[account] = self._owed.get(account, 0) + 1

    def wait(self, account: int | None, now: float, gap: float, quota: Quota) -> float:
        self._pay_off(now, gap)
        credit = min(_MOST_CREDIT, max(_LEAST_CREDIT, quota.remaining / 100))
        return max(0, self._owed.get(account, 0) - credit) * gap * len(self._owed)

    def _pay_off(self, now: float, gap: float) -> None:
        paid = (now - self._paid_until) / (gap * len(self._owed)) if gap and self._owed else math.inf
        self._owed = {account: owed - paid for account, owed in self._owed.items() if owed > paid}
        self._paid_until = now


class Rank(Enum):
    FIRST = auto()  # the control repo, those with a turn running, and the one used last
    IN_USE = auto()
    QUIET = auto()


class Attention:
    def __init__(self) -> None:
        self.control: int | None = None
        self.at_work: set[int] = set()  # a stop may be written there
        self._others: set[int] = set()
        self._used: list[int] = []  # the latest first

    def watch(self, control: int | None, others: Iterable[int], last_used: Iterable[int]) -> None:
        self.control, self._others = control, set(others)
        known = dict.fromkeys([*self._used, *last_used])
        self._used = [repo for repo in known if repo in self._others][:REPOS_IN_USE]

    def note_use(self, repo: int) -> None:
        if repo in self._others:
            self._used = [repo, *(other for other in self._used if other != repo)][:REPOS_IN_USE]

    def rank(self, repo: int) -> Rank:
        if repo == self.control or repo in self.at_work or repo in self._used[:1]:
            return Rank.FIRST
        return Rank.IN_USE if repo in self._used or not self.has_quiet else Rank.QUIET

    @property
    def has_quiet(self) -> bool:
        return len(self._others) > REPOS_IN_USE

    def least_interval(self, repo: int, cost: float) -> float:
        """Those of the first rank go ahead of all else, so they must leave some room by themselves."""
        shared = len({self.control, *self.at_work, *self._used[:1]}) * cost / 0.8
        return min(shared, 5 * cost) if repo == self.control else shared


def work_in(seconds: float, quickest: float) -> float:
    """The part of a response time that GitHub spent working, rather than the network."""
    return max(0, seconds - min(quickest, _LONGEST_ROUND_TRIP))


def cost(usual: float, work: float, with_glances: bool) -> float:
    """How long a REST request keeps the next one away."""
    share = _WORK_SHARE - _GLANCE_WORK_SHARE * with_glances
    return min(max(usual, work / share), _LONGEST_COST_SECONDS)


def quota_gap(quota: Quota | None, now: float) -> float:
    """How far apart polling must spend its points. The emptier the quota, the more is left to writes."""
    if quota is None or quota.resets_at <= now or quota.remaining > quota.limit * (1 - _FREELY):
        return 0
    left = min(quota.resets_at - now, HOUR)
    trickle = max(HOUR / (quota.limit * _TRICKLE), left / max(quota.remaining / 10, 1))
    spare = quota.remaining - quota.limit * (1 - _FREELY - _SPREAD)
    return min(left, trickle, left / spare if spare > 0 else math.inf)


def glance_size(size: int, asked: int, seconds: float, has_failed: bool) -> int:
    """After a glance at `asked` repos: fewer if it was slow, and more again once it is quick."""
    if has_failed or seconds > _GLANCE_SECONDS:
        return max(_FEWEST_IN_A_GLANCE, asked // 2)
    return min(MOST_IN_A_GLANCE, size + size // 2) if seconds < _GLANCE_SECONDS / 2 else size


def glance_gap(part: float, work: float, quota: Quota | None, now: float, poll_seconds: float) -> float:
    """From the start of one glance to the next. `part` is its share of the quiet repos."""
    steady = HOUR / ((quota.limit if quota else _USUAL_QUOTA) * _GLANCE_POINT_SHARE)
    round_seconds = max(_ROUND_SECONDS, poll_seconds)
    return max(round_seconds * part, work / _GLANCE_WORK_SHARE, steady, quota_gap(quota, now))
