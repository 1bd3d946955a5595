"""SQLite is the truth. Each module holds one subject's queries, as functions of a transaction."""

from nexus.store.database import Store, Transaction

__all__ = ["Store", "Transaction"]
