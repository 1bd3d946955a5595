"""One driver for each kind of agent, behind one protocol."""

from collections.abc import Callable, Mapping
from pathlib import Path

from nexus.agents import claude, claude_key
from nexus.agents.claude import Claude
from nexus.agents.command import Command
from nexus.agents.protocol import AccountUnusable, Driver, Host, Login
from nexus.config import AgentConfig

DRIVERS: Mapping[str, Callable[[Host], Driver]] = {"claude": Claude, "command": Command}


def check(agent: AgentConfig, secrets_folder: Path) -> None:
    """Blocks. Raises `TurnFailed` with what would fail its first turn."""
    if agent.kind == "claude":
        claude.requirements(agent, secrets_folder)


def login(agent: AgentConfig, secrets_folder: Path) -> Login | None:
    """As it is at this moment. None for an agent that reaches no model through the gateway."""
    if agent.kind == "command":
        return None
    try:
        return claude_key.find(secrets_folder).login
    except AccountUnusable:
        return Login()
