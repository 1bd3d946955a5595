"""The reports that workers have handed in."""

import msgspec

from nexus.model import Report
from nexus.store.database import Transaction, to_json


def add(tx: Transaction, worker: str, report: Report) -> None:
    if report != last(tx, worker):
        tx.rows("INSERT INTO reports (worker, report) VALUES (?, ?)", worker, to_json(report))
        tx.audit(worker, "report", directive=report.directive_id, file=report.file)


def of(tx: Transaction, worker: str, most: int = -1) -> list[Report]:
    """Newest first."""
    rows = tx.rows("SELECT report FROM reports WHERE worker = ? ORDER BY id DESC LIMIT ?", worker, most)
    return [msgspec.json.decode(row["report"], type=Report) for row in rows]


def last(tx: Transaction, worker: str) -> Report | None:
    return next(iter(of(tx, worker, 1)), None)
