"""The HTTP client. The only module that knows httpx."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Self

import anyio
import httpx
from msgspec import Struct

from nexus.net.address import is_loopback

_CONNECT_SECONDS = 10


class NetworkError(Exception):
    def __init__(self, message: str, maybe_sent: bool, timed_out: bool = False) -> None:
        super().__init__(message)
        self.maybe_sent = maybe_sent
        self.timed_out = timed_out


class Response(Struct, frozen=True):
    status: int
    headers: Mapping[str, str]
    body: bytes
    next_url: str | None = None


class Streamed(Struct, frozen=True):
    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]


class HttpClient:
    """A connection pool for one server. It follows no redirect."""

    def __init__(self, base_url: str, read_seconds: float) -> None:
        self._read_seconds = read_seconds
        self._client = httpx.AsyncClient(
            timeout=httpx.Timeout(read_seconds, connect=_CONNECT_SECONDS),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=10),
            trust_env=not is_loopback(base_url),  # a proxy cannot reach our loopback
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with anyio.CancelScope(shield=True):
            await self._client.aclose()

    async def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None
    ) -> Response:
        # httpx times each read alone, so a trickle would never time out.
        with _translated_errors(), anyio.fail_after(2 * self._read_seconds):
            response = await self._client.request(method, url, headers=headers, content=body)
        next_url = response.links.get("next", {}).get("url")
        return Response(response.status_code, response.headers, response.content, next_url)

    @asynccontextmanager
    async def stream(self, url: str, headers: Mapping[str, str], body: bytes) -> AsyncIterator[Streamed]:
        """POST `body`, and yield the response as it arrives."""
        with _translated_errors():
            async with self._client.stream("POST", url, headers=headers, content=body) as response:
                yield Streamed(response.status_code, response.headers, response.aiter_bytes())


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except (httpx.RequestError, TimeoutError) as error:
        unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout)
        raise NetworkError(
            str(error) or type(error).__name__, not unsent, isinstance(error, httpx.ReadTimeout)
        ) from None
