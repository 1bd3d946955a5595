"""What a scenario is given, and what it gives back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Scale:
    quick: bool  # everything small, to see that it runs; the figures then mean little
    idle_minutes: float

    def of(self, count: int) -> int:
        return math.ceil(count / 10) if self.quick else count


@dataclass
class Figure:
    name: str
    contender: str
    value: float
    at_most: float | None = None
    at_least: float | None = None
    twice_the_baselines: bool = False
    samples: list[float] = field(default_factory=list)


def percentile(samples: Sequence[float], share: float) -> float:
    """By nearest rank, so it is a value that was measured."""
    return sorted(samples)[math.ceil(share * len(samples)) - 1]
