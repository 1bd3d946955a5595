"""Work that keeps its order within a lane, while a lane that is stuck holds up no other."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import anyio

from nexus.supervision import Channel

Lane = TypeVar("Lane")


async def serve_lanes(
    wake: Channel[Any],
    pending: Callable[[], Awaitable[list[Lane]]],
    step: Callable[[Lane], Awaitable[bool]],
) -> None:
    """For each pending lane, call `step` until it says that it found nothing to do."""
    has_news: dict[Lane, bool] = {}

    async def run_lane(lane: Lane) -> None:
        while has_news[lane]:
            has_news[lane] = False
            if await step(lane):
                has_news[lane] = True
        del has_news[lane]

    async with anyio.create_task_group() as lanes:
        while True:
            for lane in await pending():
                if lane not in has_news:
                    lanes.start_soon(run_lane, lane)
                has_news[lane] = True
            await wake.drain()
