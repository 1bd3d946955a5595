"""nexus.yml, the App key and secrets."""

from nexus.config.load import Setup, load
from nexus.config.schema import AgentConfig, Config
from nexus.config.secrets import read_secret

__all__ = ["AgentConfig", "Config", "Setup", "load", "read_secret"]
