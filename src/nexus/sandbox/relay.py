"""Pass a worker's model calls to their one upstream, adding the key that the worker never holds."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nexus.net.client import HttpClient, NetworkError
from nexus.net.server import Exchange, Refusal, Request
from nexus.policy.redaction import Redactor, secret_rules
from nexus.sandbox.apis import Api
from nexus.sandbox.usage import Tally

READ_SECONDS = 600
_MAX_ERROR_BYTES = 2**16
_STATES_ERROR = re.compile(rb'"error"(?!: ?null)')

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
    during_call: Callable[[Request], AbstractContextManager[None]]
    on_traffic: Callable[[], None]
    on_reply: Callable[[Request, Setback | None], None]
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
    with upstream.during_call(request):
        async with exchange.while_wanted():  # or a call that nobody waits for would hold up the next
            await _metered(upstream, request, exchange, tally, may_answer)


async def _metered(
    upstream: Upstream, request: Request, exchange: Exchange, tally: Tally, may_answer: Hold
) -> None:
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
                upstream.on_reply(request, Setback(502, cause.encode()))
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
    # A proxy at `api_url` may repeat the key when it complains.
    keys = (value.removeprefix("Bearer ") for value in upstream.credential.values())
    clean = Redactor(tuple(rule for key in keys for rule in secret_rules(key))).clean
    upstream.on_traffic()
    async with upstream.http.stream(upstream.url + request.target, headers, request.body) as response:
        tally.begin(response.status, response.headers.get("content-type", ""))
        await may_answer()
        returned = {name: clean(value) for name, value in _only(response.headers, api.returned).items()}
        if response.status >= 300:
            error = _cleaned(await _read_error(response.chunks), clean)
            await exchange.start(response.status, returned)
            await exchange.write(error)
            upstream.on_reply(request, Setback(response.status, error, returned.get("retry-after", "")))
            return
        upstream.on_reply(request, None)
        await exchange.start(response.status, returned)
        unsent = bytearray()
        async for chunk in response.chunks:
            upstream.on_traffic()
            tally.feed(chunk)
            unsent += chunk
            if b"\n" in chunk:  # only whole lines, so that no key is split
                *lines, unsent = unsent.split(b"\n")
                await exchange.write(b"".join(_passed_on(line, clean) + b"\n" for line in lines))
        await exchange.write(_passed_on(unsent, clean))


async def _read_error(chunks: AsyncIterator[bytes]) -> bytes:
    body = b""
    async for chunk in chunks:
        body += chunk
        if len(body) > _MAX_ERROR_BYTES:
            return body[:_MAX_ERROR_BYTES].rpartition(b" ")[0]  # half a key would not be recognised
    return body


def _passed_on(line: bytearray, clean: Callable[[str], str]) -> bytes:
    """The model's own words stay as they are: a local server's key may be an ordinary word."""
    return _cleaned(bytes(line), clean) if _STATES_ERROR.search(line) else bytes(line)


def _cleaned(raw: bytes, clean: Callable[[str], str]) -> bytes:
    return clean(raw.decode("latin-1")).encode("latin-1")


async def refuse(exchange: Exchange, status: int, message: str) -> None:
    body = {"type": "error", "error": {"type": "api_error", "message": message}}
    await exchange.reply(status, msgspec.json.encode(body))


def _only(headers: Mapping[str, str], prefixes: tuple[str, ...]) -> dict[str, str]:
    wanted = (name for name in headers if name.startswith(prefixes))
    return {name: headers[name] for name in wanted if headers[name].isascii() and headers[name].isprintable()}
