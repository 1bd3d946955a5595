"""The rate gate: while a limit stands for an installation, no request that it covers is sent."""

import time
from collections.abc import Awaitable, Callable, Collection, Iterable

from msgspec import Struct

from nexus.github.auth import Clock
from nexus.github.errors import LONGEST_WAIT_SECONDS, Limit, RateLimited
from nexus.logs import Alerts
from nexus.policy.replies import when


class Hold(Struct, frozen=True):
    installation: int | None  # None for the App's own requests
    limit: Limit
    until: float  # by this machine's clock, which is all that is known after a restart
    strikes: int = 0

    @property
    def subject(self) -> str:
        who = "the App" if self.installation is None else f"installation {self.installation}"
        return f"GitHub's {self.limit} rate limit for {who}"


class Gate:
    """An episode lasts from the first refusal until a request gets through, and earns one alert."""

    def __init__(
        self,
        clock: Clock,
        alerts: Alerts,
        saved: Iterable[Hold],
        save: Callable[[list[Hold]], Awaitable[None]],
    ) -> None:
        self._clock = clock
        self._alerts = alerts
        self._save = save
        self._holds: dict[tuple[int | None, Limit], Hold] = {}
        for hold in saved:
            if _seconds_left(hold):
                self._put(hold)

    def standing(self) -> list[tuple[Hold, float]]:
        """Each with its end, by GitHub's clock."""
        holds = self._holds.values()
        return [(hold, self._clock.now() + left) for hold in holds if (left := _seconds_left(hold))]

    def check(self, installation: int | None, limits: Collection[Limit]) -> None:
        for limit in limits:
            if (hold := self._holds.get((installation, limit))) and (left := _seconds_left(hold)):
                raise RateLimited(left, limit)

    async def close(self, installation: int | None, error: RateLimited) -> None:
        old = self._holds.get((installation, error.limit))
        if old and (left := _seconds_left(old)) and (error.is_guess or error.seconds < left + 1):
            return  # this request was already on its way
        strikes = old.strikes + 1 if old else 0
        seconds = min(error.seconds * 2**strikes, LONGEST_WAIT_SECONDS) if error.is_guess else error.seconds
        self._put(Hold(installation, error.limit, time.time() + seconds, strikes))
        await self._save(list(self._holds.values()))

    def passed(self, installation: int | None, limits: Collection[Limit]) -> None:
        for limit in limits:
            if (hold := self._holds.get((installation, limit))) and not _seconds_left(hold):
                del self._holds[installation, limit]
                self._alerts.end("github", hold.subject)

    def _put(self, hold: Hold) -> None:
        self._holds[hold.installation, hold.limit] = hold
        left = _seconds_left(hold)
        self._alerts.begin("github", hold.subject, f"waiting until {when(self._clock.now() + left)}", left)


def _seconds_left(hold: Hold) -> float:
    left = hold.until - time.time()
    return left if 0 < left <= LONGEST_WAIT_SECONDS else 0  # more means that the clock was set back
