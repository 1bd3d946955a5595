"""Single values that nexus has pinned or learnt."""

from typing import TypeVar

import msgspec

from nexus.store.database import Transaction, to_json

T = TypeVar("T")


def get(tx: Transaction, key: str, shape: type[T]) -> T | None:
    value = tx.value("SELECT value FROM settings WHERE key = ?", key)
    return None if value is None else msgspec.json.decode(value, type=shape)


def put(tx: Transaction, key: str, value: object) -> None:
    tx.rows("INSERT OR REPLACE INTO settings VALUES (?, ?)", key, to_json(value))


def forget(tx: Transaction, key: str) -> None:
    tx.rows("DELETE FROM settings WHERE key = ?", key)
