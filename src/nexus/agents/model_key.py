"""The key with which the gateway calls a model provider."""

import os
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from nexus.agents.protocol import AccountUnusable, Login
from nexus.config import AgentConfig, read_secret

PLACEHOLDER = "placeholder-the-gateway-adds-the-key"

_ANTHROPIC = "ANTHROPIC_API_KEY"
_SUBSCRIPTION = "CLAUDE_CODE_OAUTH_TOKEN"


class Key(Struct, frozen=True):
    name: str
    value: str

    def __repr__(self) -> str:
        return f"Key({self.name})"

    @property
    def login(self) -> Login:
        return Login(sha256(self.value.encode()).hexdigest()[:12], self.name == _SUBSCRIPTION)

    @property
    def header(self) -> dict[str, str]:
        if self.name == _ANTHROPIC:
            return {"x-api-key": self.value}
        return {"authorization": f"Bearer {self.value}"}

    def rejection(self) -> AccountUnusable:
        if os.environ.get(self.name):
            fix = "it comes from the daemon's environment, so replace it there and restart"
        else:
            fix = f"save a valid one as secrets/{self.name} beside the config file"
        return AccountUnusable("login", f"the model provider rejected {self.name}; {fix}")


def names(agent: AgentConfig) -> tuple[str, ...]:
    """In order of preference. A subscription's token is for Claude Code alone."""
    if agent.provider == "openai":
        return ("OPENAI_API_KEY",)
    return (_ANTHROPIC, _SUBSCRIPTION) if agent.kind == "claude" else (_ANTHROPIC,)


def find(agent: AgentConfig, secrets_folder: Path) -> Key:
    for name in names(agent):
        try:
            if value := read_secret(name, secrets_folder):
                return Key(name, value)
        except ValueError as error:
            raise AccountUnusable("login", str(error)) from None
    advice = f"save it as secrets/{names(agent)[0]} beside the config file"
    raise AccountUnusable("login", f"there is no model key; {advice}")
