"""A small HTTP/1.1 server on h11, cheap enough to run one for each worker."""

import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress

import anyio
import h11
from anyio.abc import SocketAttribute, SocketListener, SocketStream
from msgspec import Struct

from nexus.supervision import background

_MAX_CONNECTIONS = 128
_LINGER_SECONDS = 2
_RESET_SECONDS = 0.1  # in which a closed socket on this machine has answered
_PEER_GONE = (anyio.BrokenResourceError, anyio.EndOfStream, ConnectionError, TimeoutError)


class Bounds(Struct, frozen=True):
    body_bytes: int
    buffered_bytes: int  # over all of one server's connections
    seconds: float  # in which a request must have arrived whole


class Request(Struct, frozen=True):
    method: str
    target: str
    headers: Mapping[str, str]  # names in lower case
    body: bytes

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]


class Refusal(Exception):
    """A request that a handler turns down, and the status to answer with."""

    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


class _Buffered(Struct):
    size: int = 0


class Exchange:
    """One connection, from which requests are read and on which they are answered."""

    def __init__(self, stream: SocketStream, buffered: _Buffered, bounds: Bounds) -> None:
        self._bounds = bounds
        self._stream = stream
        self._buffered = buffered
        self._body_size = 0
        self._is_head = False
        self._http = h11.Connection(h11.SERVER)
        self._sending = anyio.Lock(fast_acquire=True)

    @property
    def started(self) -> bool:
        return self._http.our_state not in (h11.IDLE, h11.SEND_RESPONSE)

    async def reply(self, status: int, body: bytes = b"", content_type: str = "application/json") -> None:
        headers = [("content-type", content_type), ("content-length", str(len(body)))]
        await self._send(
            h11.Response(status_code=status, headers=headers),
            h11.Data(b"" if self._is_head else body),
            h11.EndOfMessage(),
        )

    async def start(self, status: int, headers: Mapping[str, str]) -> None:
        await self._send(h11.Response(status_code=status, headers=list(headers.items())))

    async def write(self, chunk: bytes) -> None:
        await self._send(h11.Data(chunk))

    async def finish(self) -> None:
        await self._send(h11.EndOfMessage())

    def take_over(self) -> tuple[SocketStream, bytes]:
        """The bare connection, and what has been read beyond the request. It closes after the handler."""
        return self._stream, self._http.trailing_data[0]

    @asynccontextmanager
    async def while_wanted(self) -> AsyncIterator[None]:
        """Cancels its body if the client hangs up."""

        async def watch() -> None:
            with suppress(*_PEER_GONE, anyio.ClosedResourceError, OSError):
                if await self._client_stays():
                    return
            tasks.cancel_scope.cancel()

        async with background() as tasks:
            tasks.start_soon(watch)
            yield

    async def _client_stays(self) -> bool:
        """Waits for its next move. Only a write tells one that has closed from one that is done sending."""
        with suppress(anyio.EndOfStream):
            self._http.receive_data(await self._stream.receive())
            return True
        if self.started or self._http.their_http_version != b"1.1":  # there is nothing harmless to write
            return False
        await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        await anyio.sleep(_RESET_SECONDS)
        return not self._stream.extra(SocketAttribute.raw_socket).getsockopt(
            socket.SOL_SOCKET, socket.SO_ERROR
        )

    async def serve(self, handler: "Handler") -> None:
        # LocalProtocolError: the peer asked in a way that our reply does not fit.
        with suppress(*_PEER_GONE, h11.LocalProtocolError):
            try:
                while request := await self._receive():
                    await handler(request, self)
                    del request
                    self._forget_body()
                    if (self._http.our_state, self._http.their_state) != (h11.DONE, h11.DONE):
                        return
                    self._http.start_next_cycle()
            except h11.RemoteProtocolError as error:
                await self.reply(error.error_status_hint, str(error).encode(), "text/plain")
                await self._linger()
            finally:
                self._forget_body()

    async def _linger(self) -> None:
        """Closing on a client that is still sending would reset the connection before it reads why."""
        with suppress(OSError), anyio.move_on_after(_LINGER_SECONDS):
            await self._stream.send_eof()
            async for _ in self._stream:
                pass

    def _forget_body(self) -> None:
        self._buffered.size -= self._body_size
        self._body_size = 0

    async def _receive(self) -> Request | None:
        with anyio.fail_after(self._bounds.seconds):
            head = await self._next_event()
            if not isinstance(head, h11.Request):
                return None
            self._is_head = head.method == b"HEAD"
            self._check_size(int(dict(head.headers).get(b"content-length", 0)))
            if self._http.they_are_waiting_for_100_continue:
                await self._send(h11.InformationalResponse(status_code=100, headers=[]))
            body = bytearray()
            while isinstance(event := await self._next_event(), h11.Data):
                body += event.data
                self._body_size += len(event.data)
                self._buffered.size += len(event.data)
                if self._buffered.size > self._bounds.buffered_bytes:
                    raise h11.RemoteProtocolError("too many large requests at once", 429)
                self._check_size(len(body))
        headers: dict[str, str] = {}
        for name, value in ((name.decode(), value.decode("latin-1")) for name, value in head.headers):
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        return Request(head.method.decode(), head.target.decode(), headers, bytes(body))

    def _check_size(self, size: int) -> None:
        if size > self._bounds.body_bytes:
            raise h11.RemoteProtocolError(f"the body is over {self._bounds.body_bytes} bytes", 413)

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self._stream.receive())
        return event

    async def _send(self, *events: h11.Event) -> None:
        data = b"".join(self._http.send(event) or b"" for event in events)
        async with self._sending:
            await self._stream.send(data)


Handler = Callable[[Request, Exchange], Awaitable[None]]


async def serve_http(listener: SocketListener, handler: Handler, bounds: Bounds) -> None:
    """Serve until cancelled. Connections beyond the limit wait in the backlog."""
    room, buffered = anyio.Semaphore(_MAX_CONNECTIONS), _Buffered()

    async def serve(stream: SocketStream) -> None:
        async with stream:
            await Exchange(stream, buffered, bounds).serve(handler)
        room.release()

    async with anyio.create_task_group() as connections:
        while True:
            await room.acquire()
            # asyncio's own wait fails if a connection comes just as it is cancelled.
            await anyio.wait_readable(listener.extra(SocketAttribute.raw_socket))
            connections.start_soon(serve, await listener.accept())
