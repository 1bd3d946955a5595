"""One driver for each kind of agent, behind one protocol."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from nexus.agents import model_key
from nexus.agents.acp import Acp
from nexus.agents.claude import Claude
from nexus.agents.codex import Codex
from nexus.agents.command import Command
from nexus.agents.protocol import AccountUnusable, Driver, Host, Login
from nexus.agents.resident import Resident
from nexus.config import AgentConfig

_RESIDENTS: Mapping[str, type[Resident[Any]]] = {"claude": Claude, "codex": Codex, "acp": Acp}
DRIVERS: Mapping[str, Callable[[Host], Driver]] = {**_RESIDENTS, "command": Command}


def check(agent: AgentConfig, secrets_folder: Path) -> None:
    """Blocks. Raises `TurnFailed` with what would fail its first turn."""
    if agent.kind in _RESIDENTS:
        _RESIDENTS[agent.kind].requirements(agent, secrets_folder)


def login(agent: AgentConfig, secrets_folder: Path) -> Login | None:
    """As it is at this moment. None for an agent that reaches no model through the gateway."""
    if agent.kind not in _RESIDENTS:
        return None
    try:
        return model_key.find(agent, secrets_folder).login
    except AccountUnusable:
        return Login()
