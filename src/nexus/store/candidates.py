"""The operator's texts, from being seen to being ruled on."""

from collections.abc import Iterable, Sequence
from sqlite3 import Row

import msgspec
from msgspec.structs import replace

from nexus.messages import CandidateFound
from nexus.model import Candidate, Thread
from nexus.store.database import Transaction, to_json

# All of a worker's threads share one lane, named by its first, so that its directives keep their order.
_PENDING = """SELECT candidates.*, coalesce(workers.number, candidates.number) AS lane
    FROM candidates LEFT JOIN threads USING (repo_id, number) LEFT JOIN workers ON workers.name = worker
    WHERE state = 'pending'"""


def record(tx: Transaction, repo_id: int, found: Sequence[Candidate], cursor: int) -> bool:
    """Store what a poll found with the cursor that covers it, and say whether any of it is news.

    An edit reopens a text that was not admitted. A new title alone does not reopen a refused
    one: anyone can rename, and the operator may have posted it again by now.
    """
    for candidate in found:
        node_id, number = candidate.subject.node_id, candidate.thread.number
        if tx.rows(
            """INSERT INTO candidates VALUES (?1, ?2, ?3, ?4, ?5, 'pending', ?6)
            ON CONFLICT DO UPDATE SET digest = ?5, state = 'pending', candidate = ?6
            WHERE state != 'admitted' AND digest != ?5
                AND (state != 'refused' OR candidate ->> 'body_digest' != ?6 ->> 'body_digest')
            RETURNING 1""",
            *(node_id, repo_id, number, candidate.unit, candidate.digest, to_json(candidate)),
        ):
            tx.announce(CandidateFound(node_id))
    tx.rows("UPDATE repos SET cursor = ?1 WHERE id = ?2 AND cursor < ?1", cursor, repo_id)
    return bool(tx.announcements)


def lanes_pending(tx: Transaction) -> list[Thread]:
    return [Thread(*row) for row in tx.rows(f"SELECT DISTINCT repo_id, lane FROM ({_PENDING})")]


def hurried(tx: Transaction) -> list[Candidate]:
    """The pending ones that may be a stop, and have not been looked at ahead of the queue yet."""
    return _in_order(tx.rows("SELECT * FROM candidates WHERE state = 'pending' AND candidate ->> 'may_stop'"))


def end_hurry(tx: Transaction, candidate: Candidate) -> bool:
    """False if its turn in the queue has come first, or it was edited."""
    sql = """UPDATE candidates SET candidate = json_remove(candidate, '$.may_stop')
        WHERE node_id = ? AND digest = ? AND state = 'pending' AND candidate ->> 'may_stop' RETURNING 1"""
    return bool(tx.rows(sql, candidate.subject.node_id, candidate.digest))


def next_unit(tx: Transaction, lane: Thread) -> tuple[list[Candidate], bool]:
    """The open parts of the lane's oldest pending unit, and whether other parts were admitted before."""
    rows = tx.rows(f"SELECT * FROM ({_PENDING}) WHERE repo_id = ? AND lane = ?", lane.repo_id, lane.number)
    if not rows:
        return [], False
    rows = tx.rows("SELECT * FROM candidates WHERE unit = ?", _in_order(rows)[0].unit)
    parts = _in_order(row for row in rows if row["state"] != "admitted")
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


def _in_order(rows: Iterable[Row]) -> list[Candidate]:
    found = (
        replace(msgspec.json.decode(row["candidate"], type=Candidate), was_refused=row["state"] == "refused")
        for row in rows
    )
    return sorted(found, key=Candidate.moment)
