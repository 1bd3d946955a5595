"""One driver for each kind of agent, behind one protocol."""

from collections.abc import Callable, Mapping

from nexus.agents.claude import Claude
from nexus.agents.command import Command
from nexus.agents.protocol import Driver, Host

DRIVERS: Mapping[str, Callable[[Host], Driver]] = {"claude": Claude, "command": Command}
