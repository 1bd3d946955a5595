"""Find an agent's program on this machine. These block."""

import shutil
from pathlib import Path

from nexus.agents.protocol import TurnFailed
from nexus.sandbox import mounts


def find(program: str, product: str) -> Path:
    found = shutil.which(program)
    if found is None:
        raise TurnFailed(f"`{program}` was not found; install {product}, or set the agent's `program`")
    return mounts.real(Path(found))


def find_native(program: str, product: str, in_packages: str) -> Path:
    """npm puts a script on PATH, which starts the binary that the pattern `in_packages` finds.

    The sandbox gets that binary, and so needs no Node.
    """
    found = find(program, product)
    if not _is_script(found):
        return found
    for folder in found.parents:  # as Node looks for a package
        for binary in sorted(folder.glob(f"node_modules/{in_packages}")):
            return mounts.real(binary)
    raise TurnFailed(f"{found} is a script with no binary of {product} near it; set `program` to the binary")


def _is_script(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) != b"\x7fELF"
