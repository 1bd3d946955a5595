"""The gateway's rates, and GitHub's on creating content: 80 a minute and 500 an hour, shown in no header."""

from collections.abc import Sequence
from typing import Literal

HOUR = 3600
_PER_HOUR = 450
_PER_MINUTE = 70
_BUSY_MINUTE = 25

Rank = Literal["first", "aside", "progress"]
# The count of writes, in a minute and in an hour, from which one of that rank gives way.
_MOST: dict[Rank, tuple[int, int]] = {
    "first": (_PER_MINUTE, _PER_HOUR),
    "aside": (_PER_MINUTE, 350),
    "progress": (_BUSY_MINUTE, 200),
}


class Allowance:
    """A token bucket."""

    def __init__(self, at_once: int, a_second: float) -> None:
        self.a_second = a_second
        self._at_once = at_once
        self._full_at = float("-inf")

    def take(self, now: float) -> bool:
        full_at = max(self._full_at, now) + 1 / self.a_second
        if is_allowed := (full_at - now) * self.a_second <= self._at_once:
            self._full_at = full_at
        return is_allowed


def seconds_to_wait(sent: Sequence[int], now: float, rank: Rank) -> float:
    """`sent` holds the times of the installation's writes in the last hour, newest first."""
    windows = zip(_MOST[rank], (60, HOUR), strict=True)
    waits = (min(sent[most - 1] - now, 0) + span + 1 for most, span in windows if len(sent) >= most)
    return max([0, *waits])


def is_busy(sent: Sequence[int], now: float) -> bool:
    """Whether the rest of this minute's writes are better kept for acknowledgements and answers."""
    return _in_last_minute(sent, now) >= _BUSY_MINUTE


def is_at_ease(sent: Sequence[int], now: float) -> bool:
    """Whether a spell of pacing is well over."""
    return len(sent) < _PER_HOUR / 2 and _in_last_minute(sent, now) < _PER_MINUTE / 2


def _in_last_minute(sent: Sequence[int], now: float) -> int:
    return sum(now - then <= 60 for then in sent)
