"""Which issue is the overview, and what was last written to it."""

from nexus.model import Thread
from nexus.store import settings
from nexus.store.database import Transaction


def issue(tx: Transaction) -> Thread | None:
    control: int | None = tx.value("SELECT id FROM repos WHERE is_control")
    number = settings.get(tx, f"overview issue in {control}", int)
    return Thread(control, number) if control and number else None


def set_issue(tx: Transaction, repo_id: int, number: int | None) -> None:
    settings.put(tx, f"overview issue in {repo_id}", number or 0)


def last_write(tx: Transaction) -> int | None:
    return settings.get(tx, "dashboard write", int)


def set_last_write(tx: Transaction, write_id: int) -> None:
    settings.put(tx, "dashboard write", write_id)
