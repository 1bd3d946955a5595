"""The key with which the gateway calls Anthropic."""

import os
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from nexus.agents.protocol import AccountUnusable, Login
from nexus.config import read_secret

_SUBSCRIPTION = "CLAUDE_CODE_OAUTH_TOKEN"
NAMES = ("ANTHROPIC_API_KEY", _SUBSCRIPTION)  # in order of preference


class Key(Struct, frozen=True):
    name: str
    value: str

    def __repr__(self) -> str:
        return f"Key({self.name})"

    @property
    def login(self) -> Login:
        return Login(sha256(self.value.encode()).hexdigest()[:12], self.name == _SUBSCRIPTION)

    @property
    def how_to_replace(self) -> str:
        if os.environ.get(self.name):
            return "it comes from the daemon's environment, so replace it there and restart"
        return f"save a valid one as secrets/{self.name} beside the config file"

    @property
    def header(self) -> dict[str, str]:
        if self.name == _SUBSCRIPTION:
            return {"authorization": f"Bearer {self.value}"}
        return {"x-api-key": self.value}


def find(secrets_folder: Path) -> Key:
    for name in NAMES:
        try:
            if value := read_secret(name, secrets_folder):
                return Key(name, value)
        except ValueError as error:
            raise AccountUnusable("login", str(error)) from None
    advice = "save it as secrets/ANTHROPIC_API_KEY beside the config file"
    raise AccountUnusable("login", f"there is no model key; {advice}")
