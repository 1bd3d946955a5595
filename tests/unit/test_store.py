import sqlite3
from contextlib import closing

import anyio
import pytest

from nexus.disk import Disk
from nexus.logs import Alerts
from nexus.paths import StateFolder
from nexus.store import Store, events, settings
from nexus.store.schema import MIGRATIONS, migrate


@pytest.fixture
def anyio_backend():
    return "asyncio"


def test_migrations_keep_the_data_and_apply_whole_or_not_at_all():
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        migrate(database)
        database.execute("INSERT INTO settings VALUES ('kept', '1')")
        add_column = "ALTER TABLE settings ADD COLUMN extra TEXT DEFAULT 'new'"
        with pytest.raises(sqlite3.OperationalError, match="no_such_table"):
            migrate(database, [*MIGRATIONS, f"{add_column}; DROP TABLE no_such_table"])
        assert database.execute("SELECT * FROM settings").fetchall() == [("kept", "1")]

        for _ in range(2):
            migrate(database, [*MIGRATIONS, add_column])
        assert database.execute("SELECT * FROM settings").fetchall() == [("kept", "1", "new")]
        assert database.execute("PRAGMA user_version").fetchone() == (len(MIGRATIONS) + 1,)


@pytest.mark.anyio
async def test_a_change_its_event_and_its_announcement_happen_together_or_not_at_all(tmp_path):
    def change(tx, value):
        settings.put(tx, "key", value)
        tx.audit("test", "changed", value=value)
        return 1 / value

    announced = []
    with closing(
        Store(tmp_path / "store.db", announced.append, Disk(StateFolder(tmp_path), 0, Alerts()), str)
    ) as store:
        await store.run(change, 1)
        with pytest.raises(ZeroDivisionError):
            await store.run(change, 0)
        assert await store.run(settings.get, "key", int) == 1
        await store.run(events.begin_chain, "0" * 64, "")
        _, (line,) = await store.run(events.after, "a line from some other store")
        assert await store.run(events.after, line) == (1, [])
    assert len(announced) == 1


@pytest.mark.anyio
async def test_queries_that_share_a_commit_fail_alone_and_are_announced_once(tmp_path):
    announced, failed, commits = [], [], []

    def change(tx, value):
        settings.put(tx, f"key {value}", value)
        tx.audit("test", "changed")
        return 1 / value

    async def attempt(value):
        try:
            assert await store.run(change, value) == 1 / value
        except ZeroDivisionError:
            failed.append(value)

    with closing(
        Store(tmp_path / "store.db", announced.append, Disk(StateFolder(tmp_path), 0, Alerts()), str)
    ) as store:
        store._connection.set_trace_callback(lambda sql: commits.append(sql) if sql == "COMMIT" else None)
        for values in (range(10, 30), range(-3, 4)):
            async with anyio.create_task_group() as tasks:
                for value in values:
                    tasks.start_soon(attempt, value)
            assert failed or len(commits) <= 2
        kept = await store.run(
            lambda tx: [tx.value(f"SELECT count(*) FROM {t}") for t in ("settings", "events")]
        )
    assert (failed, kept, len({message.event_id for message in announced}), len(announced)) == (
        [0],
        [26, 26],
        26,
        26,
    )
