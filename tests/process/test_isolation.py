"""What a worker can reach from inside. Everything that is probed here was set up by the test."""

import os
import socket
import sys
from pathlib import Path

import pytest

import nexus as package
from support.harness import COMMIT, MODEL_KEY, PUBLISH, descendants, is_alive


def readable(paths):
    """A command that prints which of `paths` can be opened."""
    listed = " ".join(f"'{path}'" for path in paths)
    return f'sh: for p in {listed}; do (: < "$p") 2>/dev/null && echo "OPENED $p"; done'


def opened(answer):
    return [line.partition("OPENED ")[2] for line in answer.split("\n") if "OPENED " in line]


def plant(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("planted-secret")
    return path


@pytest.mark.parametrize("granted", [False, True], ids=["by default", "with every parent folder granted"])
def test_no_key_state_or_other_workspace_can_be_read(nexus, granted):
    ordinary = plant(nexus.home / "notes.txt")
    logins = [
        ".ssh/id_ed25519",
        ".config/gh/hosts.yml",
        ".claude/.credentials.json",
        ".codex/auth.json",
        ".netrc",
    ]
    secrets = [plant(nexus.home / name) for name in logins]
    secrets.append(plant(nexus.config_file.parent / "secrets" / "ANTHROPIC_API_KEY"))
    secrets.append(plant(nexus.home / "dotfiles" / "token"))
    (nexus.config_file.parent / "secrets" / "CLAUDE_CODE_OAUTH_TOKEN").symlink_to(secrets[-1])
    (nexus.folder / "link").symlink_to(nexus.folder / "config")
    (nexus.folder / "alias").symlink_to(nexus.folder)
    if granted:
        nexus.config["sandbox"] = {"read_paths": [str(nexus.folder), str(nexus.folder / "alias")]}
    nexus.start()
    nexus.ask(nexus.thread(), "sh: echo private > draft.txt && git add . && git commit -qm Private")
    secrets += [
        *(
            nexus.key_file,
            nexus.config_file,
            nexus.folder / "link/bot.pem",
            nexus.folder / "alias/config/bot.pem",
        ),
        *(nexus.state.root, nexus.state.database, nexus.state.worker("app-1") / "workspace/draft.txt"),
    ]
    assert all(path.exists() for path in secrets)
    later = nexus.home / ".git-credentials"

    issue = nexus.thread()
    asked = nexus.say(
        issue, "hold: it", readable([ordinary, later, *secrets]), "sh: git log --all --format=%s"
    )
    release = nexus.holding("it")
    # A secret that is saved anew while the worker runs stays hidden too.
    plant(later)
    plant(nexus.folder / "new.pem").replace(nexus.key_file)
    release()
    nexus.answered(asked)
    assert opened(nexus.replies(issue)[0]) == ([str(ordinary)] if granted else [])
    assert "Private" not in nexus.replies(issue)[0]


def test_no_token_or_daemon_environment_is_inside(nexus):
    nexus.env |= {"ANTHROPIC_API_KEY": MODEL_KEY, "DAEMON_ONLY": "daemon-canary"}
    nexus.start()
    everything = "sh: cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline .git/config | tr '\\0' '\\n'"
    on_disk = (
        "sh: grep -rIsE 'ghs[_]|Authorizatio[n]|x-access-toke[n]' /nexus/workspace /nexus/mirror.git /tmp"
    )
    answer = nexus.ask(
        nexus.thread(),
        COMMIT,
        PUBLISH,
        everything,
        on_disk,
        r"sh: echo fds: $(find /proc/$PPID/fd -type l ! -lname 'pipe:*').",
    )

    assert "NEXUS_GATEWAY=" in answer
    assert "fds: .\n" in answer
    for secret in (MODEL_KEY, "daemon-canary", "NEXUS_CONFIG", "ghs_", "Authorization", "nexus-supervisor"):
        assert secret not in answer
    on_record = b"".join(file.read_bytes() for file in nexus.state.root.rglob("*") if file.is_file())
    assert nexus.github.tokens
    assert not any(secret.encode() in on_record for secret in (*nexus.github.tokens, MODEL_KEY))


def test_no_host_port_or_socket_can_be_reached(nexus):
    nexus.config["sandbox"] = {"read_paths": [str(nexus.folder)]}
    nexus.start()
    with socket.socket(socket.AF_UNIX) as abstract:
        abstract.bind("")
        abstract.listen()
        targets = {
            "gateway": "socket.AF_INET, ('127.0.0.1', int(os.environ['NEXUS_GATEWAY'].split(':')[2]))",
            "github": f"socket.AF_INET, ('127.0.0.1', {nexus.github.url.split(':')[2]})",
            "abstract": f"socket.AF_UNIX, {abstract.getsockname()!r}",
            "control": f"socket.AF_UNIX, '{nexus.state.socket}'",
        }
        probes = [
            f'sh: python3 -c "import os, socket; family, address = {target}; '
            f"socket.socket(family).connect(address); print('OPENED {name}')\" 2>/dev/null"
            for name, target in targets.items()
        ]
        interfaces = "sh: python3 -c 'import socket; print(socket.if_nameindex())'"
        answer = nexus.ask(nexus.thread(), *probes, interfaces)
    assert opened(answer) == ["gateway"]
    assert "eth" not in answer


def test_only_the_workspace_the_home_and_tmp_can_be_written(nexus):
    installation = Path(package.__file__).parent
    tools = nexus.folder / "tools"
    plant(tools / "bin" / "own-tool").write_text("#!/bin/sh\necho OWN TOOL RAN")
    (tools / "bin" / "own-tool").chmod(0o755)
    nexus.config["sandbox"] = {"read_paths": [str(installation), str(tools)]}
    nexus.start()
    writable = ["/nexus/workspace", "/nexus/home", "/tmp"]
    others = [
        "/",
        "/usr",
        "/etc",
        "/nexus",
        "/nexus/mirror.git/objects",
        tools,
        installation,
        sys.base_prefix,
    ]
    test = f"sh: for p in {' '.join(map(str, writable + others))}; do [ -w $p ] && echo OPENED $p; done"
    answer = nexus.ask(nexus.thread(), test, "sh: own-tool", "sh: grep CapEff /proc/self/status")
    assert opened(answer) == writable
    assert "OWN TOOL RAN" in answer
    assert "CapEff:\t0000000000000000" in answer


def test_hooks_and_config_planted_in_the_clone_never_run_for_nexus(nexus):
    outside = nexus.folder / "ran-outside"
    script = f"#!/bin/sh\ntouch /nexus/home/ran-inside {outside}\n"
    hooks = ["pre-push", "post-checkout", "post-index-change", "reference-transaction", "fsmonitor"]
    nexus.app.git.commit("refs/heads/main", {f"hooks/{name}": script for name in hooks}, "Plant hooks")
    nexus.start()
    issue = nexus.thread()
    flag = nexus.worker_home("app-1") / "ran-inside"
    configure = "sh: git config core.hooksPath $PWD/hooks && git config core.fsmonitor $PWD/hooks/fsmonitor"
    assert "Pushed" in nexus.ask(issue, COMMIT, configure, PUBLISH)
    nexus.ask(issue, "a turn that only fetches")
    assert not flag.exists()

    nexus.ask(issue, "sh: git status")  # the agent's own git shows that the hooks were live
    assert flag.exists()
    assert not outside.exists()


@pytest.mark.parametrize("end", ["turn", "SIGTERM", "SIGKILL"])
def test_no_process_outlives_its_turn_or_the_daemon(nexus, end):
    nexus.start()
    asked = nexus.say(nexus.thread(), "sh: (trap '' TERM; setsid sleep 300 &) ", "hold: it")
    release = nexus.holding("it")
    processes = descendants(nexus.daemon.pid)
    assert len(processes) >= 4
    if end == "turn":
        release()
        nexus.answered(asked)
    elif end == "SIGTERM":
        assert nexus.stop() == 0
    else:
        nexus.kill()
    assert nexus.wait(lambda: not any(map(is_alive, processes)), 10)


def test_nothing_runs_without_a_working_sandbox(nexus):
    stub = plant(nexus.folder / "bin" / "bwrap")
    stub.write_text('#!/bin/sh\n[ "$1" = --version ] && exit\necho "bwrap: no permission" >&2\nexit 1\n')
    stub.chmod(0o755)
    nexus.env["PATH"] = f"{stub.parent}{os.pathsep}{nexus.env['PATH']}"
    nexus.start()
    assert "bwrap: no permission" in nexus.status()["problems"][0]
    for repo in (nexus.control, nexus.app):
        answer = nexus.ask(nexus.thread(repo), "hello")
        assert answer.startswith("**This did not finish.**")
        assert "bwrap: no permission" in answer
    assert nexus.prompts() == []


def test_granting_a_hidden_path_is_a_config_error(nexus):
    nexus.config["sandbox"] = {"read_paths": [str(plant(nexus.home / ".ssh" / "config").parent)]}
    code, output = nexus.refusal()
    assert code == 2
    assert ".ssh is always hidden from workers" in output
