"""What a driver is given, and what it must do."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Protocol

from anyio.abc import TaskGroup
from msgspec import Struct

from nexus.config import AgentConfig
from nexus.net.client import HttpClient
from nexus.sandbox.bubblewrap import Sandbox
from nexus.sandbox.gateway import Gateway


class TurnFailed(Exception):
    """The message is the plain cause, for the operator."""


class ConversationLost(Exception):
    """The conversation cannot be resumed, and the prompt was not run."""


class Host(Struct, frozen=True):
    config: AgentConfig
    secrets_folder: Path
    sandbox: Sandbox
    gateway: Gateway
    http: HttpClient  # for `config.api_url`
    tasks: TaskGroup  # lives as long as the session
    record: Callable[[str, str], Awaitable[None]]  # kind and text, for the transcript
    remember: Callable[[str], Awaitable[None]]  # the id under which the conversation can be resumed


class Driver(Protocol):
    async def turn(self, prompt: str, conversation: str | None) -> str:
        """The agent's answer. Raises `TurnFailed`, `ConversationLost` or `SandboxError`."""
