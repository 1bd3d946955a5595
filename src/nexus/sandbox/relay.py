"""Pass a worker's model calls to their one upstream, adding the key that the worker never holds."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext

import msgspec
from msgspec import Struct

from nexus.net.client import HttpClient, NetworkError
from nexus.net.server import Exchange, Request
from nexus.sandbox.usage import Tally

READ_SECONDS = 600

_BILLED = "/v1/messages"
PATHS = frozenset({_BILLED, "/v1/messages/count_tokens"})
_SENT = ("content-type", "accept", "user-agent", "anthropic-", "x-app", "x-stainless-", "x-claude-")
_RETURNED = ("content-type", "retry-after", "request-id", "x-should-retry", "anthropic-ratelimit-")

# Entered before the call, it says whether that may go ahead. Left after it, it books the tally.
Meter = Callable[[Tally], AbstractAsyncContextManager[bool]]


class Upstream(Struct, frozen=True):
    http: HttpClient
    url: str
    credential: Mapping[str, str]
    meter: Meter
    on_traffic: Callable[[], None]

    def __repr__(self) -> str:
        return f"Upstream({self.url})"


async def relay(upstream: Upstream, request: Request, exchange: Exchange) -> None:
    try:
        tally = Tally(request.body)
    except ValueError as error:
        await refuse(exchange, 400, str(error))
        return
    async with upstream.meter(tally) if request.path == _BILLED else nullcontext(True) as is_allowed:
        if not is_allowed:
            await refuse(exchange, 402, "the budget is spent")
            return
        try:
            await _forward(upstream, request, exchange, tally)
        except NetworkError as error:
            # Once the answer has begun, only a dropped connection can say that it is incomplete.
            if not exchange.started:
                if not error.timed_out:  # else the model was probably at work all that time
                    tally.begin(502, "")
                await refuse(exchange, 502, f"nexus cannot reach the model: {error}")
            return
        finally:
            tally.end()
    await exchange.finish()


async def _forward(upstream: Upstream, request: Request, exchange: Exchange, tally: Tally) -> None:
    headers = {**_only(request.headers, _SENT), **upstream.credential}
    upstream.on_traffic()
    async with upstream.http.stream(upstream.url + request.target, headers, request.body) as response:
        tally.begin(response.status, response.headers.get("content-type", ""))
        await exchange.start(response.status, _only(response.headers, _RETURNED))
        async for chunk in response.chunks:
            upstream.on_traffic()
            tally.feed(chunk)
            await exchange.write(chunk)


async def refuse(exchange: Exchange, status: int, message: str) -> None:
    body = {"type": "error", "error": {"type": "api_error", "message": message}}
    await exchange.reply(status, msgspec.json.encode(body))


def _only(headers: Mapping[str, str], prefixes: tuple[str, ...]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.startswith(prefixes)}
