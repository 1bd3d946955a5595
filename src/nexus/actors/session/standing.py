"""The operator's standing instructions and skills."""

from msgspec import Struct

from nexus.actors.wiring import Wiring
from nexus.actors.workspace import Workspace


class Standing(Struct, frozen=True):
    for_agent: str = ""  # for the prompt, outside the fences
    for_operator: tuple[str, ...] = ()  # lines below the answer, on what could not be given


async def gather(wiring: Wiring, workspace: Workspace) -> Standing:
    return Standing()
