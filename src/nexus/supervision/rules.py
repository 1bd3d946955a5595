"""The restart rules, as pure functions."""

from collections.abc import Sequence
from typing import TypeVar

from nexus.supervision.spec import Restart, Shutdown, Strategy

T = TypeVar("T")


def is_crash(error: BaseException | None) -> bool:
    return error is not None and not isinstance(error, Shutdown)


def needs_restart(restart: Restart, error: BaseException | None) -> bool:
    return restart is Restart.PERMANENT or (restart is Restart.TRANSIENT and is_crash(error))


def restart_group(strategy: Strategy, children: Sequence[T], exited: T) -> list[T]:
    """The children that restart together with `exited`, in start order."""
    match strategy:
        case Strategy.ONE_FOR_ONE:
            return [exited]
        case Strategy.ONE_FOR_ALL:
            return list(children)
        case Strategy.REST_FOR_ONE:
            return list(children[children.index(exited) :])


def count_restart(window: Sequence[int], now: float, period: int) -> list[int]:
    """The restart times within `period` whole seconds of `now`, edge and this restart included."""
    second = int(now)
    return [*(then for then in window if second - then <= period), second]


def describe(error: BaseException | None) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return "returned" if error is None else f"{type(error).__name__}: {error}"
