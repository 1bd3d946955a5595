"""The inbox: admitted, waiting, running, then done, failed or cancelled."""

from sqlite3 import Row
from typing import Literal

import msgspec

from nexus.messages import DirectiveChanged
from nexus.model import Comment, Directive, Reaction, Request, Thread
from nexus.store import outbox, repos
from nexus.store.database import Transaction, to_json


def _directive(row: Row) -> Directive:
    request = msgspec.json.decode(row["request"], type=Request)
    thread = Thread(row["repo_id"], row["number"])
    return Directive(row["id"], thread, request, row["worker"], row["attempts"], bool(row["waited"]))


def _select(tx: Transaction, condition: str, *parameters: object) -> list[Directive]:
    return [
        _directive(row)
        for row in tx.rows(f"SELECT * FROM directives WHERE {condition} ORDER BY id", *parameters)
    ]


def admit(tx: Transaction, agent: str, thread: Thread, request: Request) -> int:
    directive_id: int = tx.value(
        "INSERT INTO directives (repo_id, number, request, state) VALUES (?, ?, ?, 'admitted') RETURNING id",
        *(thread.repo_id, thread.number, to_json(request)),
    )
    tx.rows("UPDATE repos SET last_directive = ? WHERE id = ?", directive_id, thread.repo_id)
    tx.audit(
        agent,
        "directive",
        directive=directive_id,
        thread=repos.label(tx, thread),
        url=request.url,
        commands=request.commands,
        text=request.text,
    )
    for subject in request.subjects:
        outbox.add(tx, thread, Reaction(subject, "eyes"), directive_id)
    tx.announce(DirectiveChanged(directive_id))
    return directive_id


def admitted(tx: Transaction) -> list[Directive]:
    return _select(tx, "state = 'admitted'")


def unfinished(tx: Transaction) -> list[Directive]:
    return _select(tx, "state IN ('admitted', 'waiting', 'running')")


def running_for(tx: Transaction, worker: str) -> Directive | None:
    return next(iter(_select(tx, "state = 'running' AND worker = ?", worker)), None)


def failed_since_last_answer(tx: Transaction, worker: str) -> list[Request]:
    """The first and the latest of them: what lies between is most likely "try again"."""
    last_done = "SELECT coalesce(max(id), 0) FROM directives WHERE state = 'done' AND worker = ?1"
    failed = _select(tx, f"state = 'failed' AND worker = ?1 AND id > ({last_done})", worker)
    return [directive.request for directive in failed[:1] + failed[1:][-2:]]


def is_running(tx: Transaction, directive_id: int | None) -> bool:
    return bool(tx.value("SELECT state = 'running' FROM directives WHERE id = ?", directive_id))


def busy_workers(tx: Transaction) -> list[str]:
    return [row["worker"] for row in tx.rows("SELECT worker FROM directives WHERE state = 'running'")]


def assign(tx: Transaction, directive: Directive, worker: str) -> None:
    tx.rows("UPDATE directives SET state = 'waiting', worker = ? WHERE id = ?", worker, directive.id)


def grant_slots(tx: Transaction, slots: int) -> None:
    """Start the oldest waiting directives: one for each worker, and `slots` in all."""
    free = max(0, slots - len(busy_workers(tx)))
    for row in tx.rows(
        """SELECT min(id) AS id, worker FROM directives WHERE state = 'waiting'
        AND worker NOT IN (SELECT worker FROM directives WHERE state = 'running')
        GROUP BY worker ORDER BY 1 LIMIT ?""",
        free,
    ):
        tx.rows("UPDATE directives SET state = 'running' WHERE id = ?", row["id"])
        tx.audit("dispatcher", "dispatch", directive=row["id"], worker=row["worker"])
    tx.rows("UPDATE directives SET waited = 1 WHERE state = 'waiting' AND NOT waited")


def begin_attempt(tx: Transaction, directive: Directive, worker: str) -> None:
    tx.rows("UPDATE directives SET attempts = attempts + 1 WHERE id = ?", directive.id)
    tx.audit(worker, "turn", directive=directive.id, attempt=directive.attempts + 1)


def finish(tx: Transaction, directive: Directive, outcome: Literal["done", "failed"], reply: str) -> None:
    """Close a directive and queue its reply, so that neither can happen without the other."""
    _close(tx, directive, outcome)
    tx.audit(directive.worker or "dispatcher", "wrap-up", directive=directive.id, outcome=outcome)
    answer = outbox.add(
        tx, directive.thread, Comment(reply), directive.id, directive.worker, purpose="answer"
    )
    for subject in directive.request.subjects:
        outbox.add(tx, directive.thread, Reaction(subject, "rocket"), directive.id, needs=answer)


def cancel(tx: Transaction, directive: Directive, cause: str) -> None:
    _close(tx, directive, "cancelled")
    tx.audit(directive.worker or "nexus", "cancel", directive=directive.id, cause=cause)


def _close(tx: Transaction, directive: Directive, state: str) -> None:
    tx.rows("UPDATE directives SET state = ? WHERE id = ?", state, directive.id)
    tx.announce(DirectiveChanged(directive.id))
