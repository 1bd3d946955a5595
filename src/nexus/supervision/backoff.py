"""Growing, jittered delays."""

import random

_MAX_DOUBLINGS = 62  # keeps the power within a float


def backoff(failures: int, first: float, cap: float) -> float:
    """Seconds to wait after `failures` earlier failures in a row, plus up to half as much again."""
    return min(cap, first * 2.0 ** min(failures, _MAX_DOUBLINGS)) * random.uniform(1, 1.5)
