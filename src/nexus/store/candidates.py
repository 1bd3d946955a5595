"""The operator's texts, from being seen to being ruled on."""

from collections.abc import Iterable, Sequence

import msgspec

from nexus.messages import CandidateFound
from nexus.model import Candidate, Kind, Thread
from nexus.store.database import Transaction, to_json

_KIND_ORDER = list(Kind)


def record(tx: Transaction, repo_id: int, found: Sequence[Candidate], cursor: int) -> bool:
    """Store what a poll found with the cursor that covers it, and say whether any of it is news.

    An edit reopens all but an admitted text.
    """
    for candidate in found:
        node_id = candidate.subject.node_id
        if tx.rows(
            """INSERT INTO candidates VALUES (?1, ?2, ?3, ?4, ?5, 'pending', ?6)
            ON CONFLICT DO UPDATE SET digest = ?5, state = 'pending', candidate = ?6
            WHERE state != 'admitted' AND digest != ?5 RETURNING 1""",
            *(
                node_id,
                repo_id,
                candidate.thread.number,
                candidate.unit,
                candidate.digest,
                to_json(candidate),
            ),
        ):
            tx.announce(CandidateFound(node_id))
    tx.rows("UPDATE repos SET cursor = ?1 WHERE id = ?2 AND cursor < ?1", cursor, repo_id)
    return bool(tx.announcements)


def threads_pending(tx: Transaction) -> list[Thread]:
    return [
        Thread(*row)
        for row in tx.rows("SELECT DISTINCT repo_id, number FROM candidates WHERE state = 'pending'")
    ]


def next_unit(tx: Transaction, thread: Thread) -> tuple[list[Candidate], bool]:
    """The open parts of the thread's oldest pending unit, and whether other parts were admitted before."""
    sql = "SELECT candidate FROM candidates WHERE state = 'pending' AND repo_id = ? AND number = ?"
    pending = _in_order(row["candidate"] for row in tx.rows(sql, thread.repo_id, thread.number))
    if not pending:
        return [], False
    rows = tx.rows("SELECT candidate, state FROM candidates WHERE unit = ?", pending[0].unit)
    parts = _in_order(row["candidate"] for row in rows if row["state"] != "admitted")
    return parts, len(parts) < len(rows)


def state(tx: Transaction, node_id: str) -> str | None:
    found: str | None = tx.value("SELECT state FROM candidates WHERE node_id = ?", node_id)
    return found


def settle(tx: Transaction, candidate: Candidate, outcome: str) -> None:
    """Unless admitted, a text that was edited while it was being vetted stays pending."""
    tx.rows(
        "UPDATE candidates SET state = ?1 WHERE node_id = ?2 AND (digest = ?3 OR ?1 = 'admitted')",
        *(outcome, candidate.subject.node_id, candidate.digest),
    )


def _in_order(encoded: Iterable[str]) -> list[Candidate]:
    found = (msgspec.json.decode(text, type=Candidate) for text in encoded)
    return sorted(found, key=lambda c: (c.published, _KIND_ORDER.index(c.subject.kind), c.subject.id))
