"""Stay under GitHub's limits on creating content, 80 a minute and 500 an hour, which no header shows."""

from collections.abc import Sequence

HOUR = 3600
_PER_HOUR = 450
_PER_MINUTE = 70
_ASIDES_PER_HOUR = 350  # the rest is kept for acknowledgements and answers


def seconds_to_wait(sent: Sequence[int], now: float, is_aside: bool) -> float:
    """`sent` holds the times of the installation's writes in the last hour, newest first."""
    windows = (_PER_MINUTE, 60), (_ASIDES_PER_HOUR if is_aside else _PER_HOUR, HOUR)
    waits = (min(sent[most - 1] - now, 0) + span + 1 for most, span in windows if len(sent) >= most)
    return max([0, *waits])


def is_at_ease(sent: Sequence[int], now: float) -> bool:
    """Whether a spell of pacing is well over."""
    return len(sent) < _PER_HOUR / 2 and sum(now - then <= 60 for then in sent) < _PER_MINUTE / 2
