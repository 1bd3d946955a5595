"""A worker's open question. It has one at most."""

import msgspec

from nexus.model import Question, Request, Thread, WriteState
from nexus.store import outbox, workers
from nexus.store.database import Transaction, to_json

_CLOCK_DOUBT_SECONDS = 2


def put(tx: Transaction, worker: str, question: Question) -> None:
    """A resumed turn may ask again what has been answered meanwhile."""
    sql = "SELECT 1 FROM directives WHERE id > ? AND request ->> '$.answers.write_id' = ?"
    if not tx.value(sql, outbox.get(tx, question.write_id).directive_id, question.write_id):
        tx.rows("UPDATE workers SET question = ? WHERE name = ?", to_json(question), worker)


def of(tx: Transaction, worker: str | None) -> Question | None:
    found = tx.value("SELECT question FROM workers WHERE name = ?", worker)
    return msgspec.json.decode(found, type=Question) if found else None


def askers(tx: Transaction) -> list[str]:
    return [row["name"] for row in tx.rows("SELECT name FROM workers WHERE question IS NOT NULL")]


def drop(tx: Transaction, worker: str) -> None:
    if tx.rows("UPDATE workers SET question = NULL WHERE name = ? AND question NOT NULL RETURNING 1", worker):
        tx.audit(worker, "question-closed")


def drop_on(tx: Transaction, thread: Thread) -> None:
    worker = workers.of_thread(tx, thread)
    if worker and (question := of(tx, worker)) and outbox.get(tx, question.write_id).thread == thread:
        drop(tx, worker)


def shown_since(tx: Transaction, thread: Thread) -> int | None:
    """From when the operator could see an open question there."""
    if (question := of(tx, workers.of_thread(tx, thread))) is None:
        return None
    write = outbox.get(tx, question.write_id)
    if write.thread != thread or write.state not in (WriteState.SENDING, WriteState.DONE):
        return None
    return (write.sent_at or 0) - _CLOCK_DOUBT_SECONDS


def answer(tx: Transaction, worker: str, request: Request) -> Question | None:
    """Close the question that the request answers. One written before it was posted answers nothing."""
    if (question := of(tx, worker)) is None:
        return None
    write = outbox.get(tx, question.write_id)
    if request.url and write.state is not WriteState.REFUSED:
        since = shown_since(tx, write.thread)
        # One without subjects is nexus's own "go on", or words on a held write.
        if since is None or request.written[0] < since or not request.subjects:
            return None
    drop(tx, worker)
    return question
