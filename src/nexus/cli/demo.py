"""`nexus demo`: the real daemon, sandbox and git, against a stand-in for GitHub."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory, mkstemp

from nexus import paths
from nexus.agents import model_key
from nexus.cli.demo_show import Show, narrate
from nexus.config import AgentConfig, read_secret
from nexus.paths import Exit, Fatal
from nexus.sim import scripted_agent
from nexus.sim.rig import Rig, RigError
from nexus.sim.world import Repo

_NETWORK_SETTINGS = re.compile(r"SSL_CERT_(FILE|DIR)|(?i:(https?|all|no)_proxy)")
_SAMPLE = {"README.md": "# greeter\n\nSays hello.\n", "greet.py": 'print("hello")\n'}


def play(source: Path | None, agent: str) -> None:
    interactive = os.isatty(0)
    if interactive:
        with suppress(ImportError):
            import_module("readline")  # gives `input` line editing
    if shutil.which("git") is None:
        raise Fatal("git is not installed")
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that these too stop the daemon and tidy up
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))

    with TemporaryDirectory(prefix="nexus-demo-") as folder, Rig(Path(folder), "you") as rig:
        repo = _copy(rig, source) if source else rig.world.create_repo("you/greeter", _SAMPLE)
        rig.config["github"]["repos"] = [repo.full_name]
        if agent == "claude":
            _use_claude(rig)
        else:
            argv = [os.path.realpath(sys.executable), "-I", scripted_agent.__file__]
            rig.config |= {"agent": "scripted", "agents": {"scripted": {"kind": "command", "argv": argv}}}
        try:
            if problems := rig.start().status()["problems"]:
                raise Fatal("; ".join(problems))
            with suppress(EOFError, KeyboardInterrupt):
                Show(rig, repo).play(agent == "claude", interactive)
        except RigError as error:
            raise Fatal(str(error)) from None
        finally:
            if source:
                _keep_work(repo)


def _copy(rig: Rig, source: Path) -> Repo:
    """The committed HEAD of `source`, which is only read."""
    repo = rig.world.create_repo("you/project")
    bundle = rig.folder / "source.bundle"
    try:
        # With the user's own git config, which may be what makes the repository readable.
        env = {**os.environ, "GIT_NO_LAZY_FETCH": "1"}
        subprocess.run(
            ["git", "-C", source, "bundle", "create", "-q", bundle, "HEAD"],
            env=env,
            capture_output=True,
            check=True,
        )
        repo.git.git("fetch", "--quiet", str(bundle), "HEAD:refs/heads/main")
    except subprocess.CalledProcessError as error:
        needs = "a git repository with a commit and its whole history (not shallow, partial or SHA-256)"
        raise Fatal(
            f"{source} must be {needs}:\n{error.stderr.decode(errors='replace').strip()}", Exit.BAD_CONFIG
        ) from None
    return repo


def _use_claude(rig: Rig) -> None:
    names = model_key.names(AgentConfig(kind="claude"))
    try:
        keys = {name: read_secret(name, paths.config_file().parent / "secrets") for name in names}
    except ValueError as error:
        raise Fatal(str(error), Exit.BAD_CONFIG) from None
    if not any(keys.values()):
        raise Fatal(f"--agent claude needs {' or '.join(keys)} in the environment", Exit.BAD_CONFIG)
    rig.env |= {name: value for name, value in keys.items() if value}
    rig.env |= {name: value for name, value in os.environ.items() if _NETWORK_SETTINGS.fullmatch(name)}
    if address := os.environ.get("ANTHROPIC_BASE_URL"):
        rig.config["agents"] = {"claude": {"kind": "claude", "api_url": address}}


def _keep_work(repo: Repo) -> None:
    if branches := repo.git.git("for-each-ref", "--format=%(refname)", "refs/heads/nexus/").split():
        descriptor, bundle = mkstemp(prefix="nexus-demo-", suffix=".bundle")
        os.close(descriptor)
        repo.git.git("bundle", "create", "--quiet", bundle, *branches, "^main")
        into = f"refs/heads/nexus/*:refs/heads/{Path(bundle).stem}/*"
        fetch = shlex.join(["git", "fetch", bundle, into])
        narrate(f"Your repository was not changed. To take the work into it:\n  {fetch}")
