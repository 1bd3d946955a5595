"""The tools that read threads and checks."""

from nexus.actors.session.doorman import Doorman
from nexus.actors.wiring import Wiring
from nexus.actors.workspace import Workspace
from nexus.sandbox.mcp import Tool


class Lookups:
    def __init__(self, wiring: Wiring, workspace: Workspace, doorman: Doorman) -> None:
        self.tools: list[Tool] = []
