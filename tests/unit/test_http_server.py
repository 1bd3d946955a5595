"""The server under the gateway and the webhook."""

import socket

import anyio
import anyio.lowlevel
from anyio.abc import SocketListener

from nexus.net.server import Bounds, serve_http
from nexus.supervision import background


def test_a_connection_that_comes_just_as_it_ends_raises_nothing(caplog):
    async def end_as_it_comes():
        listening = socket.create_server(("127.0.0.1", 0))
        with socket.socket() as client:
            async with await SocketListener.from_socket(listening) as listener, background() as tasks:
                tasks.start_soon(serve_http, listener, None, Bounds(1, 1, 1))
                await anyio.wait_all_tasks_blocked()
                client.connect(listening.getsockname())
                await anyio.lowlevel.checkpoint()

    anyio.run(end_as_it_comes)
    assert caplog.records == []
