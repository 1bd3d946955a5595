"""Any program as an agent: run once a turn, the prompt on stdin, the reply on stdout."""

import os
from pathlib import Path
from uuid import uuid4

import anyio

from nexus.agents.protocol import Host, Steering, TurnFailed
from nexus.sandbox.bubblewrap import Program


class Command:
    is_live = False

    def __init__(self, host: Host) -> None:
        self._host = host

    async def turn(self, prompt: str, conversation: str | None, steering: Steering) -> str:
        host = self._host
        env, named_files = await host.environment(), await anyio.to_thread.run_sync(self._named_files)
        if model := host.model or host.config.model:
            env = env | {"NEXUS_MODEL": model}
        program = Program(host.config.argv, env, named_files)
        async with host.sandbox.launch(program, host.gateway) as child:
            finished = await child.communicate(prompt.encode())
        if finished.stderr:
            await host.record("stderr", finished.stderr)
        if problem := finished.problem("the agent"):
            await host.record("stdout", finished.text)
            raise TurnFailed(problem)
        if conversation is None:
            await host.remember(str(uuid4()))  # its memory is whatever it keeps in its home
        return finished.text

    def _named_files(self) -> list[Path]:
        """The program and its script are visible without being listed under `read_paths`."""
        paths = map(Path, self._host.config.argv)
        return [path for path in paths if path.is_absolute() and os.path.isfile(path)]  # noqa: PTH113 (never raises)
