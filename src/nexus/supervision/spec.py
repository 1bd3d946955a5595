"""What a supervisor is told, and what it tells: plain data, checked before anything starts."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from enum import StrEnum
from typing import Literal, Protocol

from msgspec import Struct

Ready = Callable[[], None]


class Actor(Protocol):
    async def run(self, ready: Ready) -> None:
        """Call `ready` once started, then serve until done or cancelled."""


class SupervisionError(Exception):
    """A spec or a command that the supervisor cannot accept."""


class StartFailed(SupervisionError):
    """A child ended before it was ready."""


class Shutdown(Exception):
    """A deliberate exit: a transient child that raises it is not restarted."""


class GaveUp(Shutdown):
    """A supervisor spent its restart budget."""


class Strategy(StrEnum):
    ONE_FOR_ONE = "one_for_one"
    ONE_FOR_ALL = "one_for_all"
    REST_FOR_ONE = "rest_for_one"


class Restart(StrEnum):
    PERMANENT = "permanent"
    TRANSIENT = "transient"
    TEMPORARY = "temporary"


class Budget(StrEnum):
    SHARED = "shared"
    PER_CHILD = "per_child"  # a child that spends its own is dropped; the supervisor lives on


class AutoStop(StrEnum):
    NEVER = "never"
    ANY_SIGNIFICANT = "any_significant"
    ALL_SIGNIFICANT = "all_significant"


class ChildSpec(Struct, frozen=True):
    name: str
    build: Callable[[], Actor]  # called for every start, so that no state survives a crash
    restart: Restart = Restart.PERMANENT
    stop_seconds: float = 5
    significant: bool = False


class Flags(Struct, frozen=True):
    strategy: Strategy = Strategy.ONE_FOR_ONE
    intensity: int = 1
    period: int = 5
    budget: Budget = Budget.SHARED
    delay: float = 0.05
    max_delay: float = 2
    dynamic: bool = False
    max_children: int | None = None
    auto_stop: AutoStop = AutoStop.NEVER


Context = Literal["crashed", "respawned", "ended", "gave_up", "straggler"]


class Report(Struct, frozen=True):
    supervisor: str
    context: Context
    child: str
    cause: str
    error: BaseException | None = None


Observer = Callable[[Report], Awaitable[None]]


def check_specs(flags: Flags, specs: Sequence[ChildSpec]) -> None:
    """Raise `SupervisionError` unless a supervisor with `flags` can run `specs`."""
    if flags.intensity < 0 or flags.period <= 0:
        raise SupervisionError("intensity must be 0 or more, and period above 0")
    if flags.strategy is not Strategy.ONE_FOR_ONE and (flags.dynamic or flags.budget is Budget.PER_CHILD):
        raise SupervisionError("dynamic children and per-child budgets need one_for_one")
    for name, count in Counter(spec.name for spec in specs).items():
        if count > 1:
            raise SupervisionError(f"{name} is listed twice")
    for spec in specs:
        if spec.stop_seconds < 0:
            raise SupervisionError(f"{spec.name}: stop_seconds must be 0 or more")
        if spec.significant and (spec.restart is Restart.PERMANENT or flags.auto_stop is AutoStop.NEVER):
            raise SupervisionError(
                f"{spec.name}: a significant child needs auto_stop and cannot be permanent"
            )
