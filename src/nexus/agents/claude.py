"""Claude Code, as one long-lived process for each session."""

import json
import shutil
from contextlib import aclosing
from functools import partial
from pathlib import Path
from uuid import uuid4

import anyio
from anyio.abc import TaskStatus
from msgspec.structs import replace

from nexus import texts
from nexus.agents import claude_key, claude_wire
from nexus.agents.claude_failure import Signs, classify, is_only_a_limit
from nexus.agents.protocol import AccountUnusable, ConversationLost, Host, Steering, TurnBroke, TurnFailed
from nexus.config import AgentConfig
from nexus.sandbox import mounts
from nexus.sandbox.bubblewrap import GATEWAY, HOME, PROGRAMS, Program
from nexus.sandbox.process import Child
from nexus.sandbox.relay import Upstream
from nexus.supervision import background

_EXIT_SECONDS = 1
_TOOLS = "Bash,Read,Edit,Write"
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


def requirements(config: AgentConfig, secrets_folder: Path) -> tuple[Path, claude_key.Key]:
    """The program and the model key. Raises `TurnFailed` with what is missing."""
    program = shutil.which(config.program)
    if program is None:
        raise TurnFailed(
            f"`{config.program}` was not found; install Claude Code, or set the agent's `program`"
        )
    return mounts.real(Path(program)), claude_key.find(secrets_folder)


class _Turn:
    def __init__(self) -> None:
        self.unanswered: set[str] = set()  # the messages, by uuid, that no result has named yet
        self.answers: list[str] = []
        self.has_receipt = anyio.Event()
        self.over = anyio.Event()
        self.outcome: str | TurnFailed = ""
        self.signs = Signs()
        self.open_tools: set[str] = set()

    def end(self, outcome: str | TurnFailed) -> None:
        if not self.over.is_set():
            self.outcome = outcome
            self.over.set()

    def message(self, text: str) -> bytes:
        """The turn lasts until a result names it."""
        self.unanswered.add(uuid := str(uuid4()))
        return claude_wire.user_message(uuid, text)


async def _speak(child: Child, turn: _Turn, prompt: str, steering: Steering) -> None:
    await child.write(turn.message(prompt))
    await turn.has_receipt.wait()  # a version that sends none cannot say which messages a result covers
    while (text := await steering.next()) and not turn.over.is_set():
        message = turn.message(text)
        steering.taken()
        await child.write(message)


class Claude:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._child: Child | None = None
        self._exited = anyio.Event()
        self._exited.set()
        self._scope = anyio.CancelScope()
        self._conversation: str | None = None
        self._key: claude_key.Key | None = None
        self._env: dict[str, str] = {}
        self._turn = _Turn()
        self._heard_at = 0.0
        self._stderr = ""  # of the last process to end

    @property
    def is_live(self) -> bool:
        return self._child is not None

    async def turn(self, prompt: str, conversation: str | None, steering: Steering) -> str:
        host = self._host
        path, key = await anyio.to_thread.run_sync(requirements, host.config, host.secrets_folder)
        env = await host.environment()
        if self._child is None or (key, env) != (self._key, self._env):
            await self._end_process()
        turn = self._turn = _Turn()
        try:
            if self._child is None:
                self._conversation, self._key, self._env = conversation, key, env
                await host.tasks.start(self._serve, path, key)
            async with background() as tasks:
                if self._child:
                    tasks.start_soon(_speak, self._child, turn, prompt, steering)
                await self._wait_out(turn)
        finally:
            if not turn.over.is_set() or isinstance(turn.outcome, TurnFailed):
                await self._end_process()
        if isinstance(turn.outcome, str):
            return turn.outcome
        if conversation and str(turn.outcome).startswith("No conversation found"):
            raise ConversationLost
        failure = classify(turn.outcome, self._stderr, turn.signs, host.now())
        if isinstance(failure, AccountUnusable):
            failure.login = key.login.fingerprint
        raise failure

    async def _wait_out(self, turn: _Turn) -> None:
        """A tool that is at work is no silence, however long it takes."""
        patience = self._host.limits.silence_seconds
        self._hear()
        while not turn.over.is_set():
            with anyio.CancelScope(deadline=self._heard_at + patience):
                await turn.over.wait()
            if turn.open_tools:
                self._hear()
            elif anyio.current_time() >= self._heard_at + patience:
                turn.end(TurnBroke(f"Claude Code was silent for {patience:g} s, with no tool at work"))

    def _hear(self) -> None:
        self._heard_at = anyio.current_time()

    async def _end_process(self) -> None:
        self._scope.cancel()
        with anyio.CancelScope(shield=True):
            await self._exited.wait()

    async def _serve(self, path: Path, key: claude_key.Key, *, task_status: TaskStatus[None]) -> None:
        """Own the process. Its output is read at all times, since a background task can start a turn."""
        host = self._host
        meter, config = partial(host.meter, key.login), host.config
        model = Upstream(host.http, config.api_url, key.header, meter, self._hear, config.provider_tools)
        session = ("--resume", self._conversation) if self._conversation else ("--session-id", str(uuid4()))
        chosen = ("--model", host.model) if host.model else ()  # of two, the last counts
        program = Program(
            argv=[f"{PROGRAMS}/claude", *_ARGUMENTS, *session, *host.config.args, *chosen],
            env={
                **self._env,
                **_ENV,
                key.name: "placeholder-the-gateway-adds-the-key",
                "BASH_MAX_TIMEOUT_MS": str(int(max(host.limits.turn_seconds, 600) * 1000)),
            },
            executables={"claude": path},
        )
        exited = self._exited = anyio.Event()
        try:
            with anyio.CancelScope() as self._scope:
                async with host.sandbox.launch(program, replace(host.gateway, model=model)) as child:
                    self._child = child
                    task_status.started()
                    try:
                        await self._read(child, key)
                    finally:
                        self._child = None
                        await self._let_exit(child)
                        self._stderr = child.stderr
        finally:
            exited.set()

    async def _read(self, child: Child, key: claude_key.Key) -> None:
        async with aclosing(claude_wire.lines(child.stdout)) as lines:
            async for line in lines:
                self._hear()
                await self._keep(line)
                self._follow(line, key)
        status = (await child.wait()).code
        self._turn.end(TurnBroke(f"Claude Code exited without a result (status {status})"))

    async def _keep(self, line: claude_wire.Line) -> None:
        for kind, text in line.transcript():
            await self._host.record(kind, text)
        if line.subtype == "init" and line.session_id and line.session_id != self._conversation:
            self._conversation = line.session_id
            await self._host.remember(line.session_id)

    def _follow(self, line: claude_wire.Line, key: claude_key.Key) -> None:
        turn = self._turn
        turn.open_tools |= {block.id for block in line.blocks if block.type == "tool_use"}
        turn.open_tools -= {block.tool_use_id for block in line.blocks if block.type == "tool_result"}
        if line.type == "assistant":
            turn.signs = replace(turn.signs, error=str(line.error)) if line.error else Signs()
        if line.rate_limit_info and line.rate_limit_info.status == "rejected":
            turn.signs = replace(turn.signs, rejected=True, resets_at=line.rate_limit_info.resets_at)
        if line.subtype == "api_retry" and (
            line.error_status == 401 or line.error == "authentication_failed"
        ):
            # It would retry for three minutes.
            turn.end(
                AccountUnusable("login", f"the model provider rejected {key.name}; {key.how_to_replace}")
            )
        # No message is named by a process that fails before it reads ours, or by an older version.
        is_unlabelled = not line.user_message_uuids and line.origin is None
        if line.command_uuid in turn.unanswered:
            turn.has_receipt.set()
        if line.type == "result" and (turn.unanswered & set(line.user_message_uuids or ()) or is_unlabelled):
            turn.unanswered -= set(line.user_message_uuids or turn.unanswered)
            if isinstance(outcome := self._outcome(line), TurnFailed):
                turn.end(outcome)
                return
            turn.answers.append(outcome)
            if not turn.unanswered:
                turn.end("\n\n".join(filter(None, turn.answers)))

    def _outcome(self, result: claude_wire.Line) -> str | TurnFailed:
        signs, answer = replace(self._turn.signs, status=result.api_error_status), result.result or ""
        if not (result.failure or signs.error or is_only_a_limit(answer)):
            return answer
        self._turn.signs = signs
        return TurnFailed(result.failure or answer)

    async def _let_exit(self, child: Child) -> None:
        """Between turns, closing its input lets Claude Code finish saving the conversation."""
        if self._turn.over.is_set():
            with anyio.move_on_after(_EXIT_SECONDS, shield=True):
                await child.communicate()
