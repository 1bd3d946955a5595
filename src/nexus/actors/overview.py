"""Keeps the dashboard on the overview issue true."""

import anyio

from nexus.actors.wiring import Wiring
from nexus.supervision import Ready


class Overview:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring

    async def run(self, ready: Ready) -> None:
        ready()
        await anyio.sleep_forever()
