"""The images and files that the operator attached to a request."""

from msgspec import Struct

from nexus.actors.wiring import Wiring
from nexus.actors.workspace import Workspace
from nexus.model import Directive


class Attached(Struct, frozen=True):
    for_agent: str = ""  # nexus's own words for the prompt: where each file is, and which are missing
    for_operator: tuple[str, ...] = ()  # lines below the answer, on what could not be seen


async def fetch(wiring: Wiring, workspace: Workspace, directive: Directive) -> Attached:
    return Attached()
