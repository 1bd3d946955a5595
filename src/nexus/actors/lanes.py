"""Work that keeps its order within a thread, while a thread that is stuck holds up no other."""

from collections.abc import Awaitable, Callable
from typing import Any

import anyio

from nexus.model import Thread
from nexus.supervision import Channel


async def serve_lanes(
    wake: Channel[Any],
    pending: Callable[[], Awaitable[list[Thread]]],
    step: Callable[[Thread], Awaitable[bool]],
) -> None:
    """For each pending thread, call `step` until it says that it found nothing to do."""
    has_news: dict[Thread, bool] = {}

    async def run_lane(thread: Thread) -> None:
        while has_news[thread]:
            has_news[thread] = False
            if await step(thread):
                has_news[thread] = True
        del has_news[thread]

    async with anyio.create_task_group() as lanes:
        while True:
            for thread in await pending():
                if thread not in has_news:
                    lanes.start_soon(run_lane, thread)
                has_news[thread] = True
            await wake.drain()
