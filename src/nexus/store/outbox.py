"""Every write to GitHub: queued, sending, then done or refused."""

import secrets
from hashlib import sha256
from sqlite3 import Row

import msgspec

from nexus.messages import WriteQueued
from nexus.model import Content, Notice, Thread, Write, WriteState
from nexus.store import repos
from nexus.store.database import Transaction, to_json

NOTICES = 0  # stands for the notices issue's number, which the publisher looks up
_OPEN = "state IN ('queued', 'sending')"
_IS_PUSH = "(content ->> 'type' = 'pull_request')"


class Lane(msgspec.Struct, frozen=True):
    """Writes that keep their order. Pushes go apart, so that a slow one delays no answer."""

    thread: Thread
    pushes: bool


def _write(row: Row) -> Write:
    return Write(
        id=row["id"],
        thread=Thread(row["repo_id"], row["number"]),
        content=msgspec.json.decode(row["content"], type=Content),
        directive_id=row["directive_id"],
        worker=row["worker"],
        marker=f"<!-- nexus:write:{row['marker']} -->",
        state=WriteState(row["state"]),
        needs=row["needs"],
        url=row["url"],
        cause=row["cause"],
        sent_at=row["sent_at"],
        tries=row["tries"],
        passed_over=row["passed_over"],
        withdrawn=bool(row["withdrawn"]),
    )


def _select(tx: Transaction, condition: str, *parameters: object) -> list[Write]:
    return [_write(row) for row in tx.rows(f"SELECT * FROM outbox WHERE {condition}", *parameters)]


def add(
    tx: Transaction,
    thread: Thread,
    content: Content,
    directive_id: int | None = None,
    worker: str | None = None,
    *,
    purpose: str = "",
    needs: int | None = None,
    key: str | None = None,
) -> int:
    """Queue a write, unless the same one is queued or done already. A refused one is tried again.

    Writes are the same if their `key` is; without one, if all else is.
    """
    digest = sha256(to_json(key or (directive_id, purpose, thread, content)).encode()).hexdigest()
    for row in tx.rows(
        """INSERT INTO outbox (key, repo_id, number, content, directive_id, worker, marker, needs, state)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'queued')
        ON CONFLICT DO UPDATE SET state = 'queued', cause = NULL, tries = 0, passed_over = 0
        WHERE state = 'refused' AND directive_id IS NOT NULL RETURNING id""",
        *(digest, thread.repo_id, thread.number, to_json(content), directive_id, worker),
        *(secrets.token_hex(16), needs),
    ):
        tx.announce(WriteQueued(row["id"]))
    write_id: int = tx.value("SELECT id FROM outbox WHERE key = ?", digest)
    return write_id


def add_notice(tx: Transaction, body: str, key: str) -> None:
    add(tx, Thread(repos.control(tx).id, NOTICES), Notice(body), key=key)


def get(tx: Transaction, write_id: int) -> Write:
    return _select(tx, "id = ?", write_id)[0]


def settled(tx: Transaction, write_id: int) -> Write | None:
    return next(iter(_select(tx, f"id = ? AND NOT {_OPEN}", write_id)), None)


def unfinished(tx: Transaction) -> list[Write]:
    return _select(tx, _OPEN)


def lanes_pending(tx: Transaction) -> list[Lane]:
    rows = tx.rows(f"SELECT DISTINCT repo_id, number, {_IS_PUSH} FROM outbox WHERE {_OPEN}")
    return [Lane(Thread(repo_id, number), bool(pushes)) for repo_id, number, pushes in rows]


def first_two(tx: Transaction, lane: Lane) -> list[Write]:
    condition = f"{_OPEN} AND repo_id = ? AND number = ? AND {_IS_PUSH} = ? ORDER BY id LIMIT 2"
    return _select(tx, condition, lane.thread.repo_id, lane.thread.number, lane.pushes)


def of_directive(tx: Transaction, directive_id: int) -> list[Write]:
    return _select(tx, "directive_id = ? ORDER BY id", directive_id)


def published_commits(tx: Transaction, worker: str) -> list[str]:
    """The commits that the worker has pushed, or that are queued for it."""
    sql = f"""SELECT DISTINCT content ->> 'commit' AS sha FROM outbox INDEXED BY outbox_pushes
        WHERE worker = ? AND {_IS_PUSH} AND state != 'refused' ORDER BY id DESC LIMIT 100"""
    return [row["sha"] for row in tx.rows(sql, worker)]


def last_sent(tx: Transaction, installation: int, since: float) -> list[int]:
    """When the installation's latest writes were sent, newest first."""
    sql = """SELECT sent_at FROM outbox CROSS JOIN repos ON repos.id = repo_id
        WHERE sent_at > ? AND installation = ? ORDER BY sent_at DESC"""
    return [row["sent_at"] for row in tx.rows(sql, since, installation)]


def begin(tx: Transaction, write: Write, now: float) -> bool:
    """The intent, on record before the act. False if the write was withdrawn meanwhile."""
    sql = f"""UPDATE outbox SET state = 'sending', sent_at = ?, tries = tries + 1
        WHERE id = ? AND {_OPEN} AND NOT withdrawn RETURNING 1"""
    if began := bool(tx.rows(sql, int(now), write.id)):
        _audit(tx, write, "write-intent", content=write.content)
    return began


def requeue(tx: Transaction, write: Write) -> None:
    """It is certain that the last attempt did not land."""
    tx.rows("UPDATE outbox SET state = 'queued' WHERE id = ?", write.id)


def note_absent(tx: Transaction, write: Write) -> None:
    """GitHub failed on the last attempt, and it did not land."""
    tx.rows(
        """UPDATE outbox SET state = 'queued', passed_over = passed_over + EXISTS (
            SELECT 1 FROM outbox WHERE sent_at > ?2 AND state = 'done' AND content ->> 'type' = ?3
        ) WHERE id = ?1""",
        *(write.id, write.sent_at, write.content.__struct_config__.tag),
    )


def withdraw(tx: Transaction, worker: str | None, directive_id: int | None = None) -> None:
    """The open pushes of a worker, or of all, and whatever its tools asked for in that turn."""
    tx.rows(
        f"""UPDATE outbox SET withdrawn = 1
        WHERE {_OPEN} AND +worker = coalesce(?, worker) AND ({_IS_PUSH} OR directive_id = ?)""",
        *(worker, directive_id),
    )


def complete(tx: Transaction, write: Write, url: str | None, node_id: str | None) -> None:
    tx.rows("UPDATE outbox SET state = 'done', url = ?, node_id = ? WHERE id = ?", url, node_id, write.id)
    _audit(tx, write, "write-done", url=url)


def refuse(tx: Transaction, write: Write, cause: str) -> None:
    tx.rows("UPDATE outbox SET state = 'refused', cause = ? WHERE id = ?", cause, write.id)
    _audit(tx, write, "write-refused", cause=cause)


def _audit(tx: Transaction, write: Write, event: str, **details: object) -> None:
    tx.audit(
        "publisher",
        event,
        write=write.id,
        kind=write.content.__struct_config__.tag,
        thread=repos.label(tx, write.thread),
        directive=write.directive_id,
        worker=write.worker,
        **details,
    )
