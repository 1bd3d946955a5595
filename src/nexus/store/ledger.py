"""What each worker and each UTC day has spent, by nexus's own count."""

from collections.abc import Mapping

from msgspec.structs import astuple

from nexus.messages import DirectiveChanged
from nexus.policy import budget
from nexus.policy.budget import DAY_SECONDS, Caps, Day, Meter, Purse, Shortfall
from nexus.store.database import Transaction


def day_of(now: float) -> int:
    return int(now // DAY_SECONDS)


def purse(tx: Transaction, worker: str, meter: Meter) -> Purse:
    sql = "SELECT spent, granted, exempt_to, reserved FROM purses WHERE worker = ? AND meter = ?"
    return next((Purse(*row) for row in tx.rows(sql, worker, meter)), Purse())


def spent_on(tx: Transaction, day: int, meter: Meter) -> int:
    return tx.value("SELECT spent FROM days WHERE day = ? AND meter = ?", day, meter) or 0


def last_meter(tx: Transaction, worker: str) -> Meter:
    meter: Meter = tx.value("SELECT meter FROM workers WHERE name = ?", worker)
    return meter


def reserve(tx: Transaction, worker: str, meter: Meter, caps: Caps, day: int) -> Shortfall | None:
    """Make sure that the worker holds a share of the day's budget. It counts while its turn runs."""
    tx.rows("UPDATE workers SET meter = ?1 WHERE name = ?2 AND meter != ?1", meter, worker)
    others = tx.value(
        """SELECT total(max(reserved, 0)) FROM purses WHERE meter = ?1 AND worker != ?2
        AND worker IN (SELECT worker FROM directives WHERE state = 'running')""",
        *(meter, worker),
    )
    today = Day(spent_on(tx, day, meter), int(others))
    outcome = budget.reserve(purse(tx, worker, meter), meter, caps, today)
    if not isinstance(outcome, Purse):
        return outcome
    _put(tx, worker, meter, outcome)
    return None


def release(tx: Transaction, worker: str) -> None:
    tx.rows("UPDATE purses SET reserved = 0 WHERE worker = ? AND reserved", worker)


def charge(tx: Transaction, worker: str, meter: Meter, day: int, amount: int) -> None:
    _put(tx, worker, meter, budget.charge(purse(tx, worker, meter), amount))
    sql = "INSERT INTO days VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET spent = spent + ?3"
    tx.rows(sql, day, meter, amount)


def grant(tx: Transaction, worker: str, caps: Mapping[Meter, Caps], dollars: float) -> None:
    for meter in caps:
        _put(tx, worker, meter, budget.grant(purse(tx, worker, meter), meter, caps[meter], dollars))
    tx.audit("dispatcher", "grant", worker=worker, usd=dollars)
    tx.announce(DirectiveChanged(None))


def _put(tx: Transaction, worker: str, meter: Meter, new: Purse) -> None:
    tx.rows("INSERT OR REPLACE INTO purses VALUES (?, ?, ?, ?, ?, ?)", worker, meter, *astuple(new))
