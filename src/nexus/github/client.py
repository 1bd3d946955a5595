"""Authenticated requests: tokens, announced rate limits, redirects, ETags and paging."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Generic, TypeVar
from urllib.parse import urljoin

import anyio
import msgspec
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from msgspec import Raw, Struct

from nexus.github import payloads
from nexus.github.auth import Clock, Tokens, sign
from nexus.github.endpoints import Endpoints
from nexus.github.errors import (
    Broken,
    RateLimited,
    Refused,
    Unauthorized,
    Unavailable,
    Unreadable,
    decipher,
    rate_limited,
)
from nexus.net.client import HttpClient, NetworkError, Response

T = TypeVar("T")

AS_APP = None  # in place of an installation: sign as the App itself
PAGE_SIZE = 100
READ_SECONDS = 15  # GitHub gives up on a request after 10
SETTLE_SECONDS = 10  # how far GitHub's reads are assumed to lag behind its writes
_REQUESTS_AT_ONCE = 10  # httpx's pool slows down beyond this
_REPLICATION_SECONDS = 5  # a token this new can get a 401 and still be good
_MAX_REDIRECTS = 3
_HEADERS = {
    "accept": "application/vnd.github+json",
    "user-agent": "nexus-supervisor",
    "x-github-api-version": "2022-11-28",
}

SetAside = Callable[[str, str, bytes], Awaitable[None]]


class Page(Struct, Generic[T], frozen=True):
    items: list[T]
    next_url: str | None
    etag: str | None


class Listing(Generic[T]):
    """A paged list at a fixed address. It keeps its first page, to ask for that conditionally."""

    def __init__(self, client: "Client", installation: int | None, path: str, shape: type[T]) -> None:
        self._client = client
        self._installation = installation
        self._path = f"{path}{'&' if '?' in path else '?'}per_page={PAGE_SIZE}"
        self._shape = shape
        self._first: Page[T] | None = None

    async def refresh(self, recent: Callable[[T], bool] | None = None) -> bool:
        """Ask for the first page, and say whether it changed.

        On a newest-first list, `recent` says how far back to go. Its cut-off must never move back.
        """
        etag = self._first.etag if self._first else None
        response = await self._client.request(self._installation, "GET", self._path, etag=etag)
        if response.status != 304:
            self._first = await self._read(response, recent)
        return response.status != 304

    async def pages(self, recent: Callable[[T], bool] | None = None) -> AsyncIterator[list[T]]:
        """The first page as last refreshed, then the rest."""
        page = self._first
        while page:
            items = list(filter(recent, page.items))
            yield items
            if page.next_url is None or len(items) < len(page.items):
                return
            page = await self._read(
                await self._client.request(self._installation, "GET", page.next_url), recent
            )

    async def all(self) -> list[T]:
        await self.refresh()
        return [item async for items in self.pages() for item in items]

    async def _read(self, response: Response, recent: Callable[[T], bool] | None) -> Page[T]:
        raw_items = payloads.split_page(response.body, self._shape)
        items = []
        for raw in raw_items:
            try:
                items.append(payloads.decode(raw, self._shape))
            except Unreadable as error:
                await self._client.set_aside(self._path.partition("?")[0], str(error), bytes(raw))
        kept = list(filter(recent, items))
        # A full last page stays the same, and so answers 304, when a page is added after it.
        may_hide_more = len(raw_items) == PAGE_SIZE and response.next_url is None and recent is None
        etag = None if may_hide_more else response.headers.get("etag")
        return Page(kept, response.next_url if len(kept) == len(items) else None, etag)


class _GraphQLError(Struct):
    message: str = ""
    type: str = ""


class _GraphQLReply(Struct):
    data: Raw = Raw(b"null")
    errors: list[_GraphQLError] = []


class Client:
    def __init__(
        self,
        http: HttpClient,
        endpoints: Endpoints,
        app_id: int,
        key: RSAPrivateKey,
        clock: Clock,
        tokens: Tokens,
        set_aside: SetAside,
    ) -> None:
        self.endpoints = endpoints
        self.clock = clock
        self.tokens = tokens
        self.set_aside = set_aside
        self._http = http
        self._app_id = app_id
        self._key = key
        self._room = anyio.Semaphore(_REQUESTS_AT_ONCE, fast_acquire=True)
        self._limited_until: dict[tuple[int | None, bool], float] = {}

    async def get(self, installation: int | None, path: str, shape: type[T]) -> T:
        return payloads.decode((await self.request(installation, "GET", path)).body, shape)

    async def graphql(self, installation: int, document: str, variables: dict[str, Any], shape: type[T]) -> T:
        """A node that does not exist comes back as null; any other error is raised."""
        body = {"query": document, "variables": variables}
        response = await self.request(installation, "POST", self.endpoints.graphql, body)
        reply = payloads.decode(response.body, _GraphQLReply)
        for error in reply.errors:
            if error.type.startswith("RATE_LIMIT") or "rate limit" in error.message.lower():
                limit = rate_limited(response.headers, self.clock.now())
                self._hold(installation, self.endpoints.graphql, limit)
                raise limit
            if error.type in ("FORBIDDEN", "UNPROCESSABLE"):
                raise Refused(403, error.message)
            if error.type != "NOT_FOUND":
                raise Broken(f"GitHub's GraphQL failed: {error.message}")
        return payloads.decode(reply.data, shape)

    async def request(
        self, installation: int | None, method: str, path: str, body: object = None, etag: str | None = None
    ) -> Response:
        """Raises a `GitHubError` for anything but success or 304. A 401 is retried once, signed anew."""
        url = self.endpoints.rest + path if path.startswith("/") else path
        try:
            return await self._attempt(installation, method, url, body, etag)
        except Unauthorized:
            return await self._attempt(installation, method, url, body, etag)

    async def _attempt(
        self, installation: int | None, method: str, url: str, body: object, etag: str | None
    ) -> Response:
        wait = (
            self._limited_until.get((installation, url == self.endpoints.graphql), 0) - anyio.current_time()
        )
        if wait > 0:
            raise RateLimited(wait)
        token = None if installation is None else await self.tokens.get(installation)
        bearer = token.value if token else sign(self._app_id, self._key, self.clock.now())
        headers = {**_HEADERS, "authorization": f"Bearer {bearer}"}
        if etag:
            headers["if-none-match"] = etag
        if body is not None:
            headers["content-type"] = "application/json"
        response = await self._follow(
            method, url, headers, None if body is None else msgspec.json.encode(body)
        )
        self.clock.observe(response.headers.get("date"))
        error = decipher(response.status, response.headers, response.body, self.clock.now())
        if error is None:
            return response
        if isinstance(error, RateLimited):
            self._hold(installation, url, error)
        is_stale = token and self.clock.now() - token.minted_at > _REPLICATION_SECONDS
        if isinstance(error, Unauthorized) and installation is not None and token and is_stale:
            self.tokens.discard(installation, token)
        raise error

    async def _follow(self, method: str, url: str, headers: dict[str, str], body: bytes | None) -> Response:
        """A renamed repo redirects. The method is kept, and the token never leaves GitHub's address."""
        for _ in range(_MAX_REDIRECTS):
            if not self.endpoints.is_ours(url):
                raise Unavailable(f"GitHub pointed to {url}, which is not under github.api_url")
            try:
                async with self._room:
                    response = await self._http.request(method, url, headers, body)
            except NetworkError as error:
                raise Unavailable(f"GitHub cannot be reached: {error}", error.maybe_sent) from None
            if response.status not in (301, 302, 307, 308) or "location" not in response.headers:
                return response
            url = urljoin(url, response.headers["location"])
        raise Unavailable("GitHub redirected too often")

    def _hold(self, installation: int | None, url: str, limit: RateLimited) -> None:
        self._limited_until[installation, url == self.endpoints.graphql] = (
            anyio.current_time() + limit.seconds
        )
