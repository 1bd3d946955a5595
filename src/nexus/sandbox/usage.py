"""Read what a model call used, from its request and its response as that streams by."""

from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nexus.policy.prices import Usage

_BYTES_PER_TOKEN = 4
_STREAM_BYTES_PER_TOKEN = 10
_GUESSED_OUTPUT = 4000
_MOST_INPUT = 1_000_000  # an image has far fewer tokens than its size suggests
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class _Asked(Struct):
    model: str


class Tally(ABC):
    """`usage` is a guess until the response has stated it."""

    def __init__(self, request: bytes) -> None:
        """Raises `msgspec.DecodeError` if the request names no model."""
        self.model = msgspec.json.decode(request, type=_Asked).model
        self.answered_by = ""
        self.usage = Usage(min(len(request) // _BYTES_PER_TOKEN, _MOST_INPUT), _GUESSED_OUTPUT)
        self._unread = bytearray()
        self._size = 0
        self._is_stream = True
        self._is_final = False

    def begin(self, status: int, content_type: str) -> None:
        self._is_stream = "event-stream" in content_type
        if status >= 300:
            self.usage, self._is_final = Usage(), True

    def feed(self, chunk: bytes) -> None:
        self._size += len(chunk)
        self._unread += chunk
        if self._is_stream and b"\n" in chunk:
            *lines, self._unread = self._unread.split(b"\n")
            for line in lines:
                self._read(line.removeprefix(b"data:"))

    def end(self) -> None:
        self._read(self._unread.removeprefix(b"data:"))
        if not self._is_final:  # cut off before it said how much it wrote
            guess = max(_GUESSED_OUTPUT, self._size // _STREAM_BYTES_PER_TOKEN)
            self.usage = replace(self.usage, output=guess)

    def _read(self, raw: bytearray) -> None:
        if b'"usage"' in raw:
            with suppress(*_UNREADABLE):
                self._take(raw)

    @abstractmethod
    def _take(self, raw: bytearray) -> None:
        """One event of a stream, or a whole response."""


class _Event(Struct):
    type: str = ""
    model: str = ""
    usage: dict[str, Any] | None = None
    message: "_Event | None" = None


class _CacheWrites(Struct):
    ephemeral_1h_input_tokens: int = 0


class _ServerTools(Struct):
    web_search_requests: int = 0


class _Stated(Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cache_creation: _CacheWrites | None = None
    server_tool_use: _ServerTools | None = None
    speed: str = ""


class MessagesTally(Tally):
    def __init__(self, request: bytes) -> None:
        super().__init__(request)
        self._stated: dict[str, Any] = {}

    def _take(self, raw: bytearray) -> None:
        event = msgspec.json.decode(raw, type=_Event)
        message = event.message or event
        self._stated |= {key: value for key, value in (message.usage or {}).items() if value}
        stated = msgspec.convert(self._stated, _Stated)
        self.answered_by = message.model or self.answered_by
        self._is_final = event.type != "message_start"
        self.usage = Usage(
            input=stated.input_tokens,
            output=stated.output_tokens,
            cache_read=stated.cache_read_input_tokens,
            cache_write=stated.cache_creation_input_tokens,
            hour_cache_write=(stated.cache_creation or _CacheWrites()).ephemeral_1h_input_tokens,
            web_searches=(stated.server_tool_use or _ServerTools()).web_search_requests,
            fast=stated.speed == "fast",
        )


class _InputDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _ResponseUsage(Struct):
    input_tokens: int  # with those read from the cache and written to it
    output_tokens: int
    input_tokens_details: _InputDetails | None = None


class _Response(Struct):
    model: str = ""
    status: str | None = None
    service_tier: str | None = None
    usage: _ResponseUsage | None = None
    response: "_Response | None" = None


class ResponsesTally(Tally):
    def _take(self, raw: bytearray) -> None:
        event = msgspec.json.decode(raw, type=_Response)
        response = event.response or event
        if response.usage is None or response.status in ("queued", "in_progress"):
            return
        details = response.usage.input_tokens_details or _InputDetails()
        read, written = details.cached_tokens or 0, details.cache_write_tokens or 0
        self.answered_by, self._is_final = response.model, True
        self.usage = Usage(
            input=max(0, response.usage.input_tokens - read - written),
            output=response.usage.output_tokens,
            cache_read=read,
            cache_write=written,
            fast=response.service_tier in ("priority", "fast", "ultrafast"),
        )
