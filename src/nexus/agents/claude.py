"""Claude Code, as one long-lived process for each session."""

import json
import shutil
from pathlib import Path
from uuid import uuid4

import anyio
from anyio.abc import TaskStatus
from anyio.streams.buffered import BufferedByteReceiveStream
from msgspec.structs import replace

from nexus import texts
from nexus.agents import claude_wire
from nexus.agents.protocol import ConversationLost, Host, TurnFailed
from nexus.config import AgentConfig, read_secret
from nexus.sandbox import mounts
from nexus.sandbox.bubblewrap import GATEWAY, HOME, PROGRAMS, Program
from nexus.sandbox.process import Child
from nexus.sandbox.relay import Upstream

MAX_LINE_BYTES = 64 * 2**20
_EXIT_SECONDS = 2
_TOOLS = "Bash,Read,Edit,Write"
_INFERENCE = frozenset({"/v1/messages", "/v1/messages/count_tokens"})
CREDENTIALS = {  # in order of preference
    "ANTHROPIC_API_KEY": ("x-api-key", "{}"),
    "CLAUDE_CODE_OAUTH_TOKEN": ("authorization", "Bearer {}"),
}
_ARGUMENTS = (
    *("-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"),
    *("--permission-mode", "dontAsk", "--tools", _TOOLS, "--allowedTools", _TOOLS, "mcp__nexus"),
    # Nothing is loaded from the checkout, nor from the home that the worker can write.
    *("--setting-sources=", "--strict-mcp-config"),
    *("--mcp-config", json.dumps({"mcpServers": {"nexus": {"type": "http", "url": f"{GATEWAY}/mcp"}}})),
    *("--append-system-prompt", texts.CONTENT_POLICY),
)
_ENV = {
    "ANTHROPIC_BASE_URL": GATEWAY,
    "CLAUDE_CONFIG_DIR": f"{HOME}/.claude",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_TELEMETRY": "1",
}


def requirements(config: AgentConfig, secrets_folder: Path) -> tuple[Path, str, str]:
    """The program, and the model key's name and value. Raises `TurnFailed` with what is missing."""
    program = shutil.which(config.program)
    if program is None:
        raise TurnFailed(
            f"`{config.program}` was not found; install Claude Code, or set the agent's `program`"
        )
    for name in CREDENTIALS:
        try:
            if value := read_secret(name, secrets_folder):
                return mounts.real(Path(program)), name, value
        except ValueError as error:
            raise TurnFailed(str(error)) from None
    raise TurnFailed("there is no model key; save it as secrets/ANTHROPIC_API_KEY beside the config file")


class _Turn:
    def __init__(self) -> None:
        self.uuid = str(uuid4())
        self.over = anyio.Event()
        self.answer = ""
        self.failure: str | None = None

    def end(self, answer: str = "", failure: str | None = None) -> None:
        if not self.over.is_set():
            self.answer, self.failure = answer, failure
            self.over.set()


class Claude:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._child: Child | None = None
        self._exited = anyio.Event()
        self._scope = anyio.CancelScope()
        self._conversation: str | None = None
        self._key_name = ""
        self._turn = _Turn()

    async def turn(self, prompt: str, conversation: str | None) -> str:
        turn = self._turn = _Turn()
        if self._child is None:
            self._conversation = conversation
            await self._host.tasks.start(self._serve)
        if self._child:
            await self._child.write(claude_wire.user_message(turn.uuid, prompt))
        await turn.over.wait()
        if turn.failure is None:
            return turn.answer
        # The next turn gets a new process, and with it a key that may have been mended.
        self._scope.cancel()
        await self._exited.wait()
        if conversation and turn.failure.startswith("No conversation found"):
            raise ConversationLost
        raise TurnFailed(turn.failure)

    async def _serve(self, *, task_status: TaskStatus[None]) -> None:
        """Own the process. Its output is read at all times, since a background task can start a turn."""
        host = self._host
        path, self._key_name, key = await anyio.to_thread.run_sync(
            requirements, host.config, host.secrets_folder
        )
        header, form = CREDENTIALS[self._key_name]
        model = Upstream(host.http, host.config.api_url, _INFERENCE, {header: form.format(key)})
        session = ("--resume", self._conversation) if self._conversation else ("--session-id", str(uuid4()))
        program = Program(
            argv=[f"{PROGRAMS}/claude", *_ARGUMENTS, *session, *host.config.args],
            env={**_ENV, self._key_name: "placeholder-the-gateway-adds-the-key"},
            executables={"claude": path},
        )
        exited = self._exited = anyio.Event()
        with anyio.CancelScope() as self._scope:
            async with host.sandbox.launch(program, replace(host.gateway, model=model)) as child:
                self._child = child
                task_status.started()
                try:
                    self._turn.end(failure=await self._read(child))
                finally:
                    self._child = None
                    await self._let_exit(child)
        exited.set()

    async def _read(self, child: Child) -> str:
        """Follow the output to its end, and return why it ended."""
        lines = BufferedByteReceiveStream(child.stdout)
        while True:
            try:
                raw = await lines.receive_until(b"\n", MAX_LINE_BYTES)
            except anyio.DelimiterNotFound:
                return f"Claude Code wrote a line of more than {MAX_LINE_BYTES // 2**20} MB"
            except anyio.IncompleteRead:
                return (await child.wait()).problem("Claude Code") or "Claude Code exited without a result"
            if line := claude_wire.parse(raw):
                await self._handle(line)

    async def _handle(self, line: claude_wire.Line) -> None:
        for kind, text in line.transcript():
            await self._host.record(kind, text)
        if line.subtype == "init" and line.session_id and line.session_id != self._conversation:
            self._conversation = line.session_id
            await self._host.remember(line.session_id)
        if line.subtype == "api_retry" and line.error_status == 401:  # it would retry for three minutes
            self._turn.end(failure=f"the model provider rejected {self._key_name}; put in a valid one")
        if line.type == "result":
            # No message is named by a process that fails before it reads ours, or by an older version.
            is_unlabelled = not line.user_message_uuids and line.origin is None
            if self._turn.uuid in (line.user_message_uuids or ()) or is_unlabelled:
                self._turn.end(line.result or "", line.failure)

    async def _let_exit(self, child: Child) -> None:
        """Between turns, closing its input lets Claude Code finish saving the conversation."""
        if self._turn.over.is_set():
            with anyio.move_on_after(_EXIT_SECONDS, shield=True):
                await child.communicate()
