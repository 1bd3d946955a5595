"""Audit events on their way to the action log, and payloads that could not be read."""

from hashlib import sha256

from nexus.store.database import Transaction

_BATCH = 1000
_MAX_PAYLOAD_BYTES = 2**20


def after(tx: Transaction, last_logged: str) -> list[str]:
    """Drop the events that the log holds, going by its last line, and return the next ones."""
    batch = "SELECT id, json_set(line, '$.seq', id) AS line FROM events ORDER BY id LIMIT ?1"
    tx.rows(f"DELETE FROM events WHERE id <= (SELECT id FROM ({batch}) WHERE line = ?2)", _BATCH, last_logged)
    return [row["line"] for row in tx.rows(batch, _BATCH)]


def set_aside(tx: Transaction, source: str, cause: str, payload: bytes) -> bool:
    """Keep an unreadable payload, and say whether it is new."""
    row = sha256(payload).hexdigest(), source, cause, payload[:_MAX_PAYLOAD_BYTES]
    is_new = bool(tx.rows("INSERT OR IGNORE INTO set_aside VALUES (?, ?, ?, ?) RETURNING 1", *row))
    if is_new:
        tx.audit("nexus", "set-aside", source=source, cause=cause, digest=row[0])
    return is_new
