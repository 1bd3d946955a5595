"""Paged lists."""

import math
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from nexus.github import payloads
from nexus.github.client import Client
from nexus.github.payloads import Dated, Stamp, seconds
from nexus.net.client import Response

T = TypeVar("T")
S = TypeVar("S")
D = TypeVar("D", bound=Dated)

PAGE_SIZE = 100
_HEAD_SIZE = 30  # GitHub builds the whole page even to answer 304


def since_filter(second: int) -> str:
    return f"since={datetime.fromtimestamp(second, UTC):%Y-%m-%dT%H:%M:%SZ}"


class Page(Struct, Generic[T], frozen=True):
    items: list[T]
    next_url: str | None
    etag: str | None
    is_full: bool = False
    oldest: float = math.inf  # in a feed, of all its items, also those that were left out
    newest: int = 0


class Listing(Generic[T]):
    """A paged list at a fixed address. It keeps its first page, to ask for that conditionally."""

    def __init__(self, client: Client, installation: int | None, path: str, shape: type[T]) -> None:
        self._client = client
        self._installation = installation
        self._path = f"{path}{'&' if '?' in path else '?'}per_page="
        self._shape = shape
        self._first: Page[T] | None = None

    async def pages(self) -> AsyncIterator[list[T]]:
        # A full last page stays the same, and so answers 304, when a page is added after it.
        if self._first and self._first.is_full and self._first.next_url is None:
            self._first = None
        await self._refresh(f"{self._path}{PAGE_SIZE}")
        page = self._first
        while page:
            yield page.items
            page = await self._get(page.next_url) if page.next_url else None

    async def all(self) -> list[T]:
        return [item async for items in self.pages() for item in items]

    async def _refresh(self, url: str, is_poll: bool = False) -> bool:
        etag = self._first.etag if self._first else None
        response = await self._client.request(self._installation, "GET", url, etag=etag, is_poll=is_poll)
        if response.status != 304:
            self._first = await self._read(response)
        return response.status != 304

    async def _get(self, url: str) -> Page[T]:
        return await self._read(await self._client.request(self._installation, "GET", url))

    async def _read(self, response: Response) -> Page[T]:
        items, count = await self._decode(response, self._shape)
        return Page(items, response.next_url, response.headers.get("etag"), count == PAGE_SIZE)

    async def _decode(self, response: Response, shape: type[S]) -> tuple[list[S], int]:
        """With how many there were, counting those that are set aside."""
        items, spoilt = payloads.decode_page(response.body, shape)
        for raw, cause in spoilt:
            await self._client.set_aside(self._path.partition("?")[0], cause, raw)
        return items, len(items) + len(spoilt)


class Feed(Listing[D]):
    """A list read by time of update. The cut-off that it is given must never move back."""

    def __init__(
        self, client: Client, installation: int, path: str, shape: type[D], only_by: int | None
    ) -> None:
        super().__init__(client, installation, path, shape)
        self._only_by = only_by

    @property
    def first_page(self) -> list[D]:
        return self._first.items if self._first else []

    async def refresh(self, cut_off: int, is_poll: bool = False) -> bool:
        """Say whether it changed. Oldest-first would hide new items behind an unchanged first page."""
        changed = await self._refresh(f"{self._path}{_HEAD_SIZE}&sort=updated&direction=desc", is_poll)
        assert self._first
        if self._first.oldest < cut_off:
            self._first = replace(self._first, items=_from_on(cut_off, self._first.items))
        return changed

    async def since(self, cut_off: int, surely_read: int) -> AsyncIterator[list[D]]:
        """The first page as last refreshed, and what lies behind it back to `surely_read`. Items may repeat.

        That is walked forward by time, not by page number: a deletion or a stale read would shift the
        pages and skip an item, and GitHub serves only so many pages.
        """
        assert self._first
        first, start = self._first, max(cut_off, surely_read)
        yield first.items
        if first.next_url is None or first.oldest < start:
            return
        page = await self._from(start)
        while True:
            yield _from_on(cut_off, page.items)
            if page.next_url is None:
                return
            reached = page.newest
            page = await (self._from(reached) if reached > start else self._get(page.next_url))
            start = max(start, reached)

    async def _from(self, second: int) -> Page[D]:
        # A second early, since GitHub does not say whether `since` includes its own.
        return await self._get(
            f"{self._path}{PAGE_SIZE}&sort=updated&direction=asc&{since_filter(second - 1)}"
        )

    async def _read(self, response: Response) -> Page[D]:
        """Most pages hold nothing by that author, and those are read no further than their stamps."""
        stamps, _ = await self._decode(response, Stamp)
        items: list[D] = []
        if self._only_by is None or any(stamp.user and stamp.user.id == self._only_by for stamp in stamps):
            items = [
                item
                for item in (await self._decode(response, self._shape))[0]
                if self._only_by in (None, item.author_id)
            ]
        page = Page(items, response.next_url, response.headers.get("etag"))
        times = [stamp.updated_at for stamp in stamps]
        return replace(page, oldest=seconds(min(times)), newest=seconds(max(times))) if times else page


def _from_on(second: int, items: list[D]) -> list[D]:
    return [item for item in items if seconds(item.updated_at) >= second]
