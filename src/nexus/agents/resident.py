"""An agent whose process stays on between turns, and whose model calls pass through the gateway."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import aclosing, contextmanager
from functools import partial
from pathlib import Path
from typing import Generic

import anyio
from anyio.abc import TaskStatus
from msgspec.structs import replace

from nexus.agents import lines, model_key
from nexus.agents.lines import Line, Unread
from nexus.agents.model_key import Key
from nexus.agents.protocol import AccountUnusable, ConversationLost, Host, Steering, TurnBroke, TurnFailed
from nexus.config import AgentConfig
from nexus.net.server import Request
from nexus.sandbox.apis import APIS
from nexus.sandbox.bubblewrap import Program
from nexus.sandbox.process import Child
from nexus.sandbox.relay import Setback, Upstream
from nexus.supervision import background

_EXIT_SECONDS = 1

Executables = Mapping[str, Path]  # as in `Program`


class Turn:
    def __init__(self) -> None:
        self.over = anyio.Event()
        self.outcome: str | TurnFailed | ConversationLost = ""
        self.open_tools: set[str] = set()
        self.answers: list[str] = []  # a steered turn can have several

    @property
    def has_answer(self) -> bool:
        return self.over.is_set() and isinstance(self.outcome, str)

    def end(self, failure: TurnFailed | ConversationLost | None = None) -> None:
        if not self.over.is_set():
            self.outcome = failure or "\n\n".join(filter(None, self.answers))
            self.over.set()


class Resident(ABC, Generic[Line]):
    """Owns the process and the watch for silence. A subclass speaks the agent's protocol."""

    _name: str
    _shape: type[Line]
    _vital: re.Pattern[bytes]  # as `lines.read` takes it
    _key: Key  # that the process's gateway holds

    def __init__(self, host: Host) -> None:
        self._host = host
        self._model = host.model or host.config.model
        self._child: Child | None = None
        self._exited = anyio.Event()
        self._exited.set()
        self._scope = anyio.CancelScope()
        self._conversation: str | None = None
        self._env: dict[str, str] = {}
        self._turn = Turn()
        self._heard_at = 0.0
        self._own_calls = 0  # to the model, under way
        self._stderr = ""  # of the last process to end

    @classmethod
    @abstractmethod
    def _locate(cls, config: AgentConfig) -> Executables:
        """Blocks. Raises `TurnFailed` if it is not installed."""

    @abstractmethod
    def _program(self) -> Program:
        """The process to start, less its executables and the worker's own environment."""

    @abstractmethod
    async def _speak(self, child: Child, prompt: str, steering: Steering, is_first: bool) -> None:
        """Our side of one turn, cancelled when that ends. `is_first` is for this process."""

    @abstractmethod
    async def _follow(self, line: Line) -> None:
        """Lines come between turns too."""

    @abstractmethod
    def _explain(self, failure: TurnFailed) -> TurnFailed:
        """What kind of failure it was, now that the process has ended."""

    @abstractmethod
    def _note_reply(self, call: Request, setback: Setback | None) -> None:
        """How the provider has answered a model call."""

    @classmethod
    def requirements(cls, config: AgentConfig, secrets_folder: Path) -> tuple[Executables, Key]:
        """Blocks. Raises `TurnFailed` with what is missing."""
        return cls._locate(config), model_key.find(config, secrets_folder)

    @property
    def is_live(self) -> bool:
        return self._child is not None

    async def turn(self, prompt: str, conversation: str | None, steering: Steering) -> str:
        host = self._host
        executables, key = await anyio.to_thread.run_sync(self.requirements, host.config, host.secrets_folder)
        env = await host.environment()
        if self._child is None or (key, env) != (self._key, self._env):
            await self._end_process()
        turn = self._turn = Turn()
        try:
            if is_first := self._child is None:
                self._conversation, self._key, self._env = conversation, key, env
                await host.tasks.start(self._serve, executables)
            async with background() as tasks:
                if self._child:
                    tasks.start_soon(self._try_to_speak, self._child, prompt, steering, is_first)
                await self._wait_out(turn)
        finally:
            if not turn.has_answer:
                await self._end_process()
        if isinstance(turn.outcome, str):
            return turn.outcome
        if isinstance(turn.outcome, ConversationLost):
            raise turn.outcome
        failure = turn.outcome if isinstance(turn.outcome, AccountUnusable) else self._explain(turn.outcome)
        if isinstance(failure, AccountUnusable):
            failure.login = key.login.fingerprint
        elif any(turn.answers):
            failure = type(failure)("\n\n".join([str(failure), "Before that, it answered:", *turn.answers]))
        raise failure

    async def _try_to_speak(self, child: Child, prompt: str, steering: Steering, is_first: bool) -> None:
        try:
            await self._speak(child, prompt, steering, is_first)
        except (TurnFailed, ConversationLost) as failure:
            self._turn.end(failure)

    async def _remember(self, conversation: str) -> None:
        if conversation != self._conversation:
            self._conversation = conversation
            await self._host.remember(conversation)

    async def _wait_out(self, turn: Turn) -> None:
        """A tool that is at work is no silence, however long it takes.

        But an agent that is calling the model waits for no tool: those still open run in the background.
        """
        patience = self._host.limits.silence_seconds
        self._hear()
        while not turn.over.is_set():
            with anyio.CancelScope(deadline=self._heard_at + patience):
                await turn.over.wait()
            if turn.open_tools and not self._own_calls:
                self._hear()
            elif anyio.current_time() >= self._heard_at + patience:
                turn.end(
                    TurnBroke(f"{self._name} was silent for {patience:g} s, and was waiting for no tool")
                )

    def _is_own(self, call: Request) -> bool:
        """A tool can call the model too. Each agent names its conversation in a header of its own calls."""
        return self._conversation in call.headers.values()

    @contextmanager
    def _during_call(self, call: Request) -> Iterator[None]:
        is_own = self._is_own(call)
        if is_own:
            self._hear()  # it may have to queue behind a tool's call
        self._own_calls += is_own
        try:
            yield
        finally:
            self._own_calls -= is_own

    def _hear(self) -> None:
        self._heard_at = anyio.current_time()

    async def _end_process(self) -> None:
        self._scope.cancel()
        with anyio.CancelScope(shield=True):
            await self._exited.wait()

    async def _serve(self, executables: Executables, *, task_status: TaskStatus[None]) -> None:
        """Own the process. Its output is read at all times, since a background task can start a turn."""
        host, config, program = self._host, self._host.config, self._program()
        program = replace(program, env={**self._env, **program.env}, executables=executables)
        model = Upstream(
            http=host.http,
            url=config.api_url,
            api=APIS[config.provider],
            credential=self._key.header,
            meter=partial(host.meter, self._key.login),
            during_call=self._during_call,
            on_traffic=self._hear,
            on_reply=self._note_reply,
            may_reach_out=config.provider_tools,
        )
        exited = self._exited = anyio.Event()
        try:
            with anyio.CancelScope() as self._scope:
                async with host.sandbox.launch(program, replace(host.gateway, model=model)) as child:
                    self._child = child
                    task_status.started()
                    try:
                        await self._read(child)
                    finally:
                        self._child = None
                        await self._let_exit(child)
                        self._stderr = child.stderr
        finally:
            exited.set()

    async def _read(self, child: Child) -> None:
        async with aclosing(lines.read(child.stdout, self._shape, self._vital)) as output:
            async for line in output:
                self._hear()
                if isinstance(line, Unread):
                    self._turn.end(TurnFailed(f"{self._name}'s result cannot be read: {line.why}"))
                else:
                    await self._follow(line)
        status = (await child.wait()).code
        self._turn.end(TurnBroke(f"{self._name} exited without a result (status {status})"))

    async def _let_exit(self, child: Child) -> None:
        """Between turns, closing its input lets the agent finish saving the conversation."""
        if self._turn.over.is_set():
            with anyio.move_on_after(_EXIT_SECONDS, shield=True):
                await child.communicate()
