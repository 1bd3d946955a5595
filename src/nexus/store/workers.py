"""Workers, and the threads that belong to them."""

from collections.abc import Mapping

from msgspec import Struct

from nexus.messages import ThreadClosed
from nexus.model import Thread, Worker
from nexus.policy.budget import MICRO
from nexus.policy.names import worker_names
from nexus.policy.replies import WorkerStatus
from nexus.policy.writes import Scope
from nexus.store import overview, repos
from nexus.store.database import Transaction


class Tenancy(Struct, frozen=True):
    """What bears on whether a worker still needs its workspace."""

    name: str
    thread: str
    is_closed: bool
    is_busy: bool
    active_at: int


def find(tx: Transaction, name: str) -> Worker | None:
    for row in tx.rows("SELECT * FROM workers WHERE name = ?", name):
        return Worker(
            name, Thread(row["repo_id"], row["number"]), row["agent"], row["branch"], row["conversation"]
        )
    return None


def get(tx: Transaction, name: str) -> Worker:
    worker = find(tx, name)
    assert worker is not None
    return worker


def add_thread(tx: Transaction, thread: Thread, is_pull: bool, worker: str | None = None) -> None:
    """A thread that has a worker keeps it."""
    tx.rows(
        """INSERT INTO threads (repo_id, number, is_pull, worker) VALUES (?1, ?2, ?3, ?4)
        ON CONFLICT DO UPDATE SET worker = coalesce(worker, ?4)""",
        *(thread.repo_id, thread.number, is_pull, worker),
    )


def is_pull(tx: Transaction, thread: Thread) -> bool:
    sql = "SELECT is_pull FROM threads WHERE repo_id = ? AND number = ?"
    return bool(tx.value(sql, thread.repo_id, thread.number))


def is_closed(tx: Transaction, thread: Thread) -> bool:
    sql = "SELECT is_closed FROM threads WHERE repo_id = ? AND number = ?"
    return bool(tx.value(sql, thread.repo_id, thread.number))


def knows_thread(tx: Transaction, thread: Thread) -> bool:
    sql = "SELECT 1 FROM threads WHERE repo_id = ? AND number = ?"
    return bool(tx.value(sql, thread.repo_id, thread.number))


def note_closed(tx: Transaction, repo_id: int, closed: Mapping[int, bool]) -> None:
    """`closed` goes by number."""
    sql = """UPDATE threads SET is_closed = ?1
        WHERE repo_id = ?2 AND number = ?3 AND is_closed != ?1 RETURNING worker"""
    for number, is_closed in closed.items():
        if (worker := tx.value(sql, is_closed, repo_id, number)) and is_closed:
            tx.announce(ThreadClosed(worker))


def of_thread(tx: Transaction, thread: Thread) -> str | None:
    sql = "SELECT worker FROM threads WHERE repo_id = ? AND number = ?"
    name: str | None = tx.value(sql, thread.repo_id, thread.number)
    return name


def is_coordinator(tx: Transaction, name: str) -> bool:
    return get(tx, name).thread == overview.issue(tx)


def for_thread(tx: Transaction, thread: Thread, agent: str) -> str:
    """The name of the thread's worker, which is created if there is none."""
    place = thread.repo_id, thread.number
    name = of_thread(tx, thread)
    if name is None:
        names = worker_names(repos.get(tx, thread.repo_id).name, thread.number)
        name = next(name for name in names if find(tx, name) is None)
        tx.rows("INSERT INTO workers (name, repo_id, number, agent) VALUES (?, ?, ?, ?)", name, *place, agent)
        tx.rows("UPDATE threads SET worker = ? WHERE repo_id = ? AND number = ?", name, *place)
        tx.audit("dispatcher", "worker", worker=name, thread=repos.label(tx, thread), uses=agent)
    return name


def set_branch(tx: Transaction, name: str, branch: str) -> None:
    tx.rows("UPDATE workers SET branch = ? WHERE name = ?", branch, name)


def set_conversation(tx: Transaction, name: str, conversation: str | None) -> None:
    tx.rows("UPDATE workers SET conversation = ? WHERE name = ?", conversation, name)


def note_active(tx: Transaction, name: str, now: float) -> None:
    tx.rows("UPDATE workers SET active_at = ? WHERE name = ?", int(now), name)


def set_agent(tx: Transaction, name: str, agent: str) -> None:
    tx.rows("UPDATE workers SET agent = ?, conversation = NULL WHERE name = ?", agent, name)
    tx.audit(name, "agent-changed", uses=agent)


def scope(tx: Transaction, name: str) -> Scope:
    home = repos.get(tx, get(tx, name).thread.repo_id)
    threads = (Thread(*row) for row in tx.rows("SELECT repo_id, number FROM threads WHERE worker = ?", name))
    knows_private = tx.value("SELECT knows_private FROM workers WHERE name = ?", name)
    return Scope(None if home.is_control else home.id, frozenset(threads), bool(knows_private))


def statuses(tx: Transaction) -> list[WorkerStatus]:
    rows = tx.rows(
        """SELECT workers.*, repos.name || '#' || number AS thread,
            (SELECT count(*) FROM directives WHERE state = 'running' AND worker = workers.name) AS running,
            (SELECT count(*) FROM directives WHERE state = 'waiting' AND worker = workers.name) AS waiting,
            (SELECT max(hold) FROM directives WHERE state = 'waiting' AND worker = workers.name) AS hold,
            (SELECT total(spent) FROM purses WHERE worker = workers.name AND meter = 'usd') AS usd,
            (SELECT total(spent) FROM purses WHERE worker = workers.name AND meter = 'tokens') AS tokens
        FROM workers JOIN repos ON repos.id = repo_id ORDER BY workers.rowid"""
    )
    return [
        WorkerStatus(
            name=row["name"],
            state="working" if row["running"] else "waiting" if row["waiting"] else "idle",
            thread=row["thread"],
            agent=row["agent"],
            branch=row["branch"],
            waiting=row["waiting"],
            waits_for=row["hold"],
            usd=row["usd"] / MICRO,
            tokens=int(row["tokens"]),
        )
        for row in rows
    ]


def tenancies(tx: Transaction, only: str | None = None) -> dict[str, Tenancy]:
    rows = tx.rows(
        f"""SELECT workers.name, repos.name || '#' || number, is_closed,
            workers.name IN (
                SELECT worker FROM directives WHERE state IN ('waiting', 'running')
                UNION SELECT coalesce(worker, '') FROM outbox WHERE state IN ('queued', 'sending')
            ),
            active_at
        FROM workers JOIN threads USING (repo_id, number) JOIN repos ON repos.id = repo_id
        WHERE {"workers.name = ?" if only else "? IS NULL"}""",
        only,
    )
    return {row[0]: Tenancy(*row) for row in rows}
