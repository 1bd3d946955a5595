"""Serves `nexus …` on the control socket: one line of JSON in, one out."""

import socket
from contextlib import suppress

import anyio
import msgspec
from anyio.abc import SocketListener, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from nexus.actors.wiring import Wiring
from nexus.messages import Ask, AskRestart, AskSend, AskStatus, AskTree
from nexus.model import Request
from nexus.policy import commands
from nexus.store import Transaction, directives, pins, repos, workers
from nexus.supervision import Ready, SupervisionError, Supervisor

NAME = "control"
_MAX_ASK_BYTES = 2**20
_ASK_SECONDS = 10
_RESTART_CAUSE = "asked for with `nexus restart`"
_CLIENT_FAULTS = (TimeoutError, anyio.BrokenResourceError, anyio.IncompleteRead, anyio.DelimiterNotFound)


class _Denied(Exception):
    pass


class Control:
    """The socket belongs to the daemon, so a client that calls during a restart only waits."""

    def __init__(self, wiring: Wiring, listening: socket.socket, root: Supervisor) -> None:
        self._wiring = wiring
        self._listening = listening
        self._root = root

    async def run(self, ready: Ready) -> None:
        async with await SocketListener.from_socket(self._listening.dup()) as listener:
            ready()
            await listener.serve(self._serve)

    async def _serve(self, stream: SocketStream) -> None:
        ask: Ask | None = None
        async with stream:
            with suppress(*_CLIENT_FAULTS):
                with anyio.fail_after(_ASK_SECONDS):
                    line = await BufferedByteReceiveStream(stream).receive_until(b"\n", _MAX_ASK_BYTES)
                try:
                    ask = msgspec.json.decode(line, type=Ask)
                    reply = {"result": await self._answer(ask)}
                except (msgspec.DecodeError, UnicodeDecodeError, SupervisionError, _Denied) as error:
                    reply = {"error": str(error)}
                await stream.send(msgspec.json.encode(reply) + b"\n")
        if ask == AskRestart(NAME):  # last, since it ends this task
            await self._owner(NAME).respawn(NAME, _RESTART_CAUSE)

    async def _answer(self, ask: Ask | None) -> object:
        wiring = self._wiring
        match ask:
            case AskStatus():
                return {
                    "ready": wiring.ready,
                    "stopped": False,  # nothing can latch STOP in this version
                    "actors": [
                        {"name": node.name, "state": node.state, "restarts": node.restarts}
                        for node in self._root.snapshot().descendants()
                    ],
                    "workers": await wiring.store.run(workers.statuses),
                    "repos": [repo.name for repo in await wiring.store.run(repos.watched)],
                    "problems": wiring.alerts.standing(),
                }
            case AskTree():
                return self._root.snapshot()
            case AskRestart(actor) if actor != NAME:
                await self._owner(actor).respawn(actor, _RESTART_CAUSE)
            case AskSend(worker, text):
                return await wiring.store.run(_send, worker, text)
        return None

    def _owner(self, actor: str) -> Supervisor:
        for supervisor in self._root.supervisors():
            if actor in supervisor:
                return supervisor
        names = ", ".join(node.name for node in self._root.snapshot().descendants())
        raise _Denied(f"there is no actor `{actor}` to restart; there are: {names}")


def _send(tx: Transaction, name: str, text: str) -> object:
    worker = workers.find(tx, name)
    if worker is None:
        raise _Denied(f"there is no worker `{name}`; `nexus workers` lists them")
    who = pins.operator(tx)
    if who is None:
        raise _Denied("the operator is not known yet; wait until `nexus status` says ready")
    if commands.parse(text, who.bot_slug).commands:
        raise _Denied("commands such as /status work in comments, not in `nexus send`")
    directive_id = directives.admit(tx, "control", worker.thread, Request(text))
    return {"directive": directive_id, "thread": repos.label(tx, worker.thread)}
