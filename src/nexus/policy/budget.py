"""Whether a worker may spend. Amounts are millionths of a dollar, or tokens where no price is known."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

Meter = Literal["usd", "tokens"]
Shortfall = Literal["worker", "day", "reserved"]  # the last: what the day has left is held by other turns

MICRO = 10**6
DAY_SECONDS = 86_400
PER_DOLLAR: dict[Meter, int] = {"usd": MICRO, "tokens": 200_000}
_RESERVED_DOLLARS = 2


class Caps(Struct, frozen=True):
    worker: float
    day: float


class Purse(Struct, frozen=True):
    spent: int = 0
    granted: int = 0
    exempt_to: int = 0  # until `spent` gets here, the day's cap does not hold this worker
    reserved: int = 0  # of the day's cap, for the running turn


class Day(Struct, frozen=True):
    spent: int
    reserved_by_others: int


def reserve(purse: Purse, meter: Meter, caps: Caps, day: Day) -> Purse | Shortfall:
    """The purse with something reserved in it, or what stands in the way."""
    own_room = caps.worker + purse.granted - purse.spent
    day_room, exempt = caps.day - day.spent, purse.exempt_to - purse.spent
    if own_room < 1:
        return "worker"
    if max(day_room, exempt) < 1:
        return "day"
    if purse.reserved > 0:
        return purse
    free = max(day_room - day.reserved_by_others, exempt)
    if free < 1:
        return "reserved"
    return replace(purse, reserved=int(min(_RESERVED_DOLLARS * PER_DOLLAR[meter], own_room, free)))


def charge(purse: Purse, amount: int) -> Purse:
    return replace(purse, spent=purse.spent + amount, reserved=purse.reserved - amount)


def grant(purse: Purse, meter: Meter, caps: Caps, dollars: float) -> Purse:
    """The worker can then spend that much more, whichever cap it had reached and by however much."""
    amount = round(dollars * PER_DOLLAR[meter])
    overdrawn = int(max(0, purse.spent - caps.worker - purse.granted))
    return replace(
        purse,
        granted=purse.granted + overdrawn + amount,
        exempt_to=max(purse.exempt_to, purse.spent) + amount,
    )


def show(amount: float, meter: Meter) -> str:
    return f"${amount / MICRO:,.2f}" if meter == "usd" else f"{amount:,.0f} tokens"
