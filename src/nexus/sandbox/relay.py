"""Pass a worker's model calls to their one upstream, adding the key that the worker never holds."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nexus.net.client import HttpClient, NetworkError
from nexus.net.server import Exchange, Refusal, Request
from nexus.sandbox.apis import Api
from nexus.sandbox.usage import Tally

READ_SECONDS = 600
_MAX_ERROR_BYTES = 2**16

# Entered before the call, it says whether that may go ahead. Left after it, it books the tally.
Meter = Callable[[Tally], AbstractAsyncContextManager[bool]]

# Returns once the agent may hear from the model, and so begin to act.
Hold = Callable[[], Awaitable[None]]


class Setback(Struct, frozen=True):
    """A model call that the provider turned down, or that did not reach it."""

    status: int
    body: bytes
    retry_after: str = ""


class Upstream(Struct, frozen=True):
    http: HttpClient
    url: str
    api: Api
    credential: Mapping[str, str]
    meter: Meter
    on_traffic: Callable[[], None]
    on_reply: Callable[[Setback | None], None]
    may_reach_out: bool

    def __repr__(self) -> str:
        return f"Upstream({self.url})"


async def relay(upstream: Upstream, request: Request, exchange: Exchange, may_answer: Hold) -> None:
    try:
        call = msgspec.json.decode(request.body, type=dict[str, Any])
        # What is sent is what was checked, even if the provider would read a doubled key otherwise.
        request = replace(request, body=msgspec.json.encode(call))
        tally = upstream.api.tally(request.body)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise Refusal(400, f"the request cannot be read: {error}") from None
    if not upstream.may_reach_out and (what := upstream.api.reaches_out(call)):
        raise Refusal(400, f"nexus does not pass on {what}: the provider would reach hosts for this worker")
    del call
    async with (
        upstream.meter(tally) if request.path == upstream.api.billed else nullcontext(True) as is_allowed
    ):
        if not is_allowed:
            await refuse(exchange, 402, "the budget is spent")
            return
        try:
            await _forward(upstream, request, exchange, tally, may_answer)
        except NetworkError as error:
            # Once the answer has begun, only a dropped connection can say that it is incomplete.
            if not exchange.started:
                if not error.timed_out:  # else the model was probably at work all that time
                    tally.begin(502, "")
                cause = f"nexus cannot reach the model: {error}"
                upstream.on_reply(Setback(502, cause.encode()))
                await refuse(exchange, 502, cause)
            return
        finally:
            tally.end()
    await exchange.finish()


async def _forward(
    upstream: Upstream, request: Request, exchange: Exchange, tally: Tally, may_answer: Hold
) -> None:
    api = upstream.api
    headers = {**_only(request.headers, api.sent), "content-type": "application/json", **upstream.credential}
    upstream.on_traffic()
    async with upstream.http.stream(upstream.url + request.target, headers, request.body) as response:
        tally.begin(response.status, response.headers.get("content-type", ""))
        await may_answer()
        await exchange.start(response.status, _only(response.headers, api.returned))
        error = b""
        async for chunk in response.chunks:
            upstream.on_traffic()
            tally.feed(chunk)
            if response.status >= 300:
                error = (error + chunk)[:_MAX_ERROR_BYTES]
            await exchange.write(chunk)
        setback = Setback(response.status, error, response.headers.get("retry-after", ""))
        upstream.on_reply(setback if response.status >= 300 else None)


async def refuse(exchange: Exchange, status: int, message: str) -> None:
    body = {"type": "error", "error": {"type": "api_error", "message": message}}
    await exchange.reply(status, msgspec.json.encode(body))


def _only(headers: Mapping[str, str], prefixes: tuple[str, ...]) -> dict[str, str]:
    wanted = (name for name in headers if name.startswith(prefixes))
    return {name: headers[name] for name in wanted if headers[name].isascii() and headers[name].isprintable()}
