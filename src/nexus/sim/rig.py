"""A real daemon process, set up against the stand-in in a folder of its own."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, Self, TypeVar

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from nexus.messages import AskStatus
from nexus.paths import Fatal, StateFolder
from nexus.remote import ask
from nexus.sim.github import GitHub
from nexus.sim.world import World

T = TypeVar("T")

_STOP_SECONDS = 20


class RigError(Exception):
    pass


@cache
def app_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def app_key_pem() -> bytes:
    """In the form that GitHub hands out."""
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return app_key().private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())


class Rig:
    """Change `config` and `env`, then `start`. Leaving stops the daemon and the stand-in."""

    def __init__(self, folder: Path, operator: str = "operator", enterprise: bool = False) -> None:
        self.folder = folder
        self.world = World(folder / "github")
        self.github = GitHub(self.world, app_key().public_key(), enterprise)
        self.operator = self.world.account(operator)
        self.control = self.world.create_repo(f"{operator}/nexus-home")
        self.state = StateFolder(folder / "state")
        self.config_file = folder / "config" / "nexus.yml"
        self.key_file = folder / "config" / "bot.pem"
        self.output = folder / "daemon-output.txt"
        self.wrapper: list[str | Path] = []  # a command to run the daemon under
        self.daemon: subprocess.Popen[bytes] | None = None
        self.config: dict[str, Any] = {
            "github": {
                "user_login": operator,
                "repo": self.control.full_name,
                "bot_app_id": self.world.app_id,
                "bot_pem_path": self.key_file.name,
                "api_url": self.github.api_url,
            }
        }
        self.env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "NEXUS_CONFIG": str(self.config_file),
            "NEXUS_STATE_DIR": str(self.state.root),
        }
        self.config_file.parent.mkdir()
        self.key_file.touch(0o600)
        self.key_file.write_bytes(app_key_pem())

    def __enter__(self) -> Self:
        self.github.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self.github.__exit__()

    def launch(self) -> subprocess.Popen[bytes]:
        self.config_file.write_text(json.dumps(self.config, indent=2, ensure_ascii=False))  # JSON is YAML
        with self.output.open("ab") as output:
            self.daemon = subprocess.Popen(
                [*self.wrapper, command("nexus-supervisor")],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        return self.daemon

    def start(self, seconds: float = 60) -> Self:
        """Launch the daemon, and wait until it is ready."""

        def is_ready() -> bool:
            with suppress(Fatal):  # not listening yet
                return bool(self.status()["ready"])
            return False

        self.launch()
        self.wait(is_ready, seconds)
        return self

    def status(self) -> Any:
        return ask(AskStatus(), self.state)

    def stop(self) -> int | None:
        daemon, self.daemon = self.daemon, None
        if daemon is None:
            return None
        daemon.terminate()
        with suppress(subprocess.TimeoutExpired):
            daemon.wait(_STOP_SECONDS)
        daemon.kill()
        return daemon.wait()

    def wait(self, condition: Callable[[], T | None], seconds: float = 60) -> T:
        """The first true value of `condition`. Raises `RigError` if time runs out or the daemon exits."""
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            has_exited = self.daemon is not None and self.daemon.poll() is not None
            if has_exited or time.monotonic() > deadline:
                what = "the daemon exited" if has_exited else f"nothing happened in {seconds:g} s"
                raise RigError(f"{what}; it printed:\n{self.output.read_text()}")
            time.sleep(0.02)
        return value


def command(name: str) -> str:
    """One of nexus's commands, from the same installation as this code."""
    installed = (file for file in distribution("nexus-supervisor").files or () if file.name == name)
    return os.path.normpath(str(next(file for file in installed if file.parent.name == "bin").locate()))
