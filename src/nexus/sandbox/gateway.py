"""A sandbox's only way out. Each worker has its own, so nothing in a request says who is asking."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from nexus import texts
from nexus.net.server import Exchange, Request
from nexus.sandbox.mcp import Tool, serve_mcp
from nexus.sandbox.relay import PATHS, Upstream, refuse, relay


class Gateway(Struct, frozen=True):
    tools: Sequence[Tool]
    in_turn: Callable[[], bool]
    model: Upstream | None = None

    async def __call__(self, request: Request, exchange: Exchange) -> None:
        if request.path == "/mcp":
            await serve_mcp(self.tools, request, exchange)
        elif self.model is None or request.method != "POST" or request.path not in PATHS:
            await refuse(exchange, 404, "the gateway serves only its tools and model calls")
        elif not self.in_turn():
            await refuse(exchange, 400, texts.NO_TURN)  # an idle worker holds no slot, so it may not spend
        else:
            await relay(self.model, request, exchange)
