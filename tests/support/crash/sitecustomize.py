"""Loaded into a test's daemon through PYTHONPATH: SIGUSR1 raises an exception inside one actor.

The actor is named in the file $CRASH_TARGET. The exception comes out of whatever the actor awaits.
With $WITHOUT_RECONCILIATION, the publisher never looks whether a write has landed.
"""

import asyncio
import gc
import os
import signal
from pathlib import Path


def is_uninterruptible(task):
    # A thread or a fork cannot be made to raise, so the crash comes right after it.
    awaited = task.get_coro()
    while awaited is not None:
        if type(awaited).__name__ == "async_generator_asend":
            awaited = gc.get_referents(awaited)[0].ag_await
        elif getattr(awaited, "__name__", "") in ("run_sync_in_worker_thread", "_make_subprocess_transport"):
            return True
        else:
            awaited = getattr(awaited, "cr_await", None)
    return False


def crash(name):
    for task in asyncio.all_tasks():
        waiter = task._fut_waiter
        if task.get_name() == name and waiter and not waiter.done() and not is_uninterruptible(task):
            waiter.set_exception(RuntimeError("planted crash"))
            return
    asyncio.get_running_loop().call_later(0.005, crash, name)


def on_signal(*_):
    asyncio.get_running_loop().call_soon_threadsafe(crash, Path(os.environ["CRASH_TARGET"]).read_text())


async def find_nothing(*_):
    return None


signal.signal(signal.SIGUSR1, on_signal)
if "WITHOUT_RECONCILIATION" in os.environ:
    from nexus.actors.publisher.delivery import Delivery

    Delivery._find_landed = find_nothing
