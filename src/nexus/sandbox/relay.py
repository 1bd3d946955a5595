"""Pass a worker's model calls to their one upstream, adding the key that the worker never holds."""

from collections.abc import Mapping

import msgspec
from msgspec import Struct

from nexus.net.client import HttpClient, NetworkError
from nexus.net.server import Exchange, Request

READ_SECONDS = 600

_SENT = ("content-type", "accept", "user-agent", "anthropic-", "x-app", "x-stainless-", "x-claude-")
_RETURNED = ("content-type", "retry-after", "request-id", "x-should-retry", "anthropic-ratelimit-")


class Upstream(Struct, frozen=True):
    http: HttpClient
    url: str
    paths: frozenset[str]
    credential: Mapping[str, str]

    def __repr__(self) -> str:
        return f"Upstream({self.url})"


async def relay(upstream: Upstream, request: Request, exchange: Exchange) -> None:
    headers = {**_only(request.headers, _SENT), **upstream.credential}
    try:
        async with upstream.http.stream(upstream.url + request.target, headers, request.body) as response:
            await exchange.start(response.status, _only(response.headers, _RETURNED))
            async for chunk in response.chunks:
                await exchange.write(chunk)
    except NetworkError as error:
        # Once the answer has begun, only a dropped connection can say that it is incomplete.
        if not exchange.started:
            await refuse(exchange, 502, f"nexus cannot reach the model: {error}")
        return
    await exchange.finish()


async def refuse(exchange: Exchange, status: int, message: str) -> None:
    body = {"type": "error", "error": {"type": "api_error", "message": message}}
    await exchange.reply(status, msgspec.json.encode(body))


def _only(headers: Mapping[str, str], prefixes: tuple[str, ...]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.startswith(prefixes)}
