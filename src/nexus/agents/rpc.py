"""A resident agent that speaks JSON-RPC on its standard streams."""

from abc import abstractmethod
from itertools import count
from typing import Any, TypeVar

import anyio
import msgspec
from msgspec import Struct

from nexus.agents import lines, setbacks
from nexus.agents.protocol import AccountUnusable, ConversationLost, Host, Steering, TurnFailed
from nexus.agents.resident import Resident
from nexus.net.server import Request
from nexus.sandbox.mcp import UNKNOWN_METHOD
from nexus.sandbox.process import Child
from nexus.sandbox.relay import Setback

IS_REPLY = rb'^\{("jsonrpc": ?"2.0", ?)?("id": ?\d+, ?)?"(result|error)"'
TOOL_SECONDS = 3600  # nexus's tools end by themselves, and an agent's usual minute is too short for some

T = TypeVar("T")


class _Error(Struct):
    message: str = ""


class Message(Struct):
    id: int | str | None = None
    method: str | None = None
    params: Any = None
    result: Any = None
    error: _Error | None = None


class Refused(TurnFailed):
    """The agent answered a call with an error."""


class _Call:
    reply: Message

    def __init__(self) -> None:
        self.answered = anyio.Event()


class RpcAgent(Resident[Message]):
    """Trouble with the account is read off the provider's replies, which agents report poorly or late."""

    _shape = Message

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._ids = count(1)
        self._calls: dict[int | str | None, _Call] = {}
        self._setback: TurnFailed | None = None  # of this turn's last model call
        self._failing_since = 0.0

    @abstractmethod
    async def _open(self) -> None:
        """Greet a new process, and resume or start the conversation."""

    @abstractmethod
    async def _converse(self, prompt: str, steering: Steering) -> None:
        """Returns once the turn's `answers` are complete."""

    @abstractmethod
    async def _notice(self, method: str, params: Any) -> None:
        """A notification."""

    def _answer(self, method: str, params: Any) -> object:
        """The result for a request of the agent's, or None to refuse it."""
        return None

    async def _speak(self, child: Child, prompt: str, steering: Steering, is_first: bool) -> None:
        self._setback = None
        if is_first:
            await self._open()
        await self._converse(prompt, steering)
        self._turn.end()

    async def _call(self, method: str, shape: type[T], /, **params: object) -> T:
        """Raises `Refused`. If the process ends, so does the turn, which cancels this."""
        number = next(self._ids)
        call = self._calls[number] = _Call()
        try:
            await self._send(id=number, method=method, params=params)
            await call.answered.wait()
        finally:
            del self._calls[number]
        if call.reply.error:
            raise Refused(f"{self._name}: {call.reply.error.message}")
        return self._convert(call.reply.result or {}, shape)

    async def _resume(self, method: str, **params: object) -> None:
        """A conversation that is gone and one that is damaged would both fail for ever."""
        try:
            await self._call(method, object, **params)
        except Refused as refusal:
            await self._host.record("failure", str(refusal))
            raise ConversationLost from None

    def _convert(self, value: object, shape: type[T]) -> T:
        try:
            return msgspec.convert(value, shape)
        except msgspec.ValidationError as error:
            raise TurnFailed(f"{self._name}'s result cannot be read: {error}") from None

    async def _send(self, **message: object) -> None:
        if self._child:
            await self._child.write(lines.encode({"jsonrpc": "2.0", **message}))

    async def _follow(self, line: Message) -> None:
        if line.method is None:
            if call := self._calls.get(line.id):
                call.reply = line
                call.answered.set()
            return
        try:
            if line.id is None:
                await self._notice(line.method, line.params)
            elif (result := self._answer(line.method, line.params)) is not None:
                await self._send(id=line.id, result=result)
            else:
                await self._send(id=line.id, error={"code": UNKNOWN_METHOD, "message": "not offered"})
        except TurnFailed as failure:
            self._turn.end(failure)

    def _note_reply(self, call: Request, setback: Setback | None) -> None:
        if self._turn.over.is_set():
            return
        now = self._host.now()
        is_retry = self._setback is not None
        if not is_retry:
            self._failing_since = now
        if setback is None:
            self._setback = None
        elif setback.status == 401:
            self._turn.end(self._key.rejection())
        else:
            self._setback, is_final = setbacks.judge(setback, self._failing_since, now)
            if is_final or (is_retry and self._is_own(call) and setbacks.is_lasting(setback)):
                self._turn.end(self._setback)

    def _explain(self, failure: TurnFailed) -> TurnFailed:
        if isinstance(self._setback, AccountUnusable) or (self._setback and isinstance(failure, Refused)):
            return self._setback
        # These agents log to stderr as they go, so it is the cause only when they gave none.
        if isinstance(failure, Refused) or failure is self._setback:
            return failure
        return type(failure)(f"{failure}\n{self._stderr}".strip())
