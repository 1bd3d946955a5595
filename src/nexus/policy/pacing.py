"""The gateway's rates, and GitHub's on creating content: 80 a minute and 500 an hour, shown in no header."""

from collections.abc import Sequence

HOUR = 3600
_PER_HOUR = 450
_PER_MINUTE = 70
_ASIDES_PER_HOUR = 350  # the rest is kept for acknowledgements and answers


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


def seconds_to_wait(sent: Sequence[int], now: float, is_aside: bool) -> float:
    """`sent` holds the times of the installation's writes in the last hour, newest first."""
    windows = (_PER_MINUTE, 60), (_ASIDES_PER_HOUR if is_aside else _PER_HOUR, HOUR)
    waits = (min(sent[most - 1] - now, 0) + span + 1 for most, span in windows if len(sent) >= most)
    return max([0, *waits])


def is_at_ease(sent: Sequence[int], now: float) -> bool:
    """Whether a spell of pacing is well over."""
    return len(sent) < _PER_HOUR / 2 and sum(now - then <= 60 for then in sent) < _PER_MINUTE / 2
