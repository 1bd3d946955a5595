"""`nexus demo`, as a newcomer runs it."""

import os
import pty
import re
import subprocess
from pathlib import Path

import pytest

from nexus.sim.git import GitRepo
from nexus.sim.model import Model, Use
from nexus.sim.rig import command
from support.harness import MODEL_KEY, installed


@pytest.fixture
def demo(tmp_path):
    def run(*arguments, stdin=subprocess.DEVNULL, **env):
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TMPDIR": str(tmp_path), **env}
        argv = [command("nexus"), "demo", *arguments]
        return subprocess.run(argv, env=env, cwd=tmp_path, stdin=stdin, capture_output=True, text=True)

    return run


def test_without_a_terminal_it_plays_the_story_and_leaves_nothing(demo, tmp_path):
    done = demo()
    assert (done.returncode, done.stderr) == (0, "")
    story = ["a-stranger", "👀", "pull request #2", "I am a script", "🚀", "got no reaction", "turn 2"]
    assert re.search(".*".join(story), done.stdout, re.S)
    assert list(tmp_path.iterdir()) == []


def test_on_a_terminal_it_then_takes_comments(demo):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"/skip this\n/status\nmy own words\n\n")
    done = demo(stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert done.returncode == 0
    assert re.search(r"Your turn.*\(ignored\).*1 idle.*my own words.*turn 3", done.stdout, re.S)


def test_it_runs_real_claude_code_on_a_copy_of_your_repo(demo, tmp_path):
    yours = GitRepo(tmp_path / "yours.git", "trunk")
    head = yours.commit("refs/heads/trunk", {"mine.txt": "MY OWN CODE"}, "Mine")
    work = [
        Use("Bash", {"command": "cat mine.txt >> REQUESTS.md && git add . && git commit -qm Work"}),
        Use("mcp__nexus__open_pull_request", {"title": "Requests", "body": ""}),
        "Done by Claude Code.",
    ]
    path = f"{Path(installed('NEXUS_TEST_CLAUDE')).parent}:{os.environ['PATH']}"
    with Model(MODEL_KEY, {"pull request": work}) as model:
        arguments = "--repo", "yours.git", "--agent", "claude"
        done = demo(*arguments, PATH=path, ANTHROPIC_API_KEY=MODEL_KEY, ANTHROPIC_BASE_URL=model.url)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Done by Claude Code.") == 2
    assert yours.git("for-each-ref", "--format=%(objectname)") == head

    yours.git("fetch", re.search(r"git fetch (\S+)", done.stdout)[1], "refs/heads/*:refs/heads/*")
    assert yours.git("show", "nexus/project-1:REQUESTS.md") == "MY OWN CODE" * 2


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [(["--agent", "claude"], "needs ANTHROPIC_API_KEY"), (["--repo", "."], "must be a git repository")],
)
def test_what_is_missing_is_named(demo, arguments, complaint):
    done = demo(*arguments)
    assert done.returncode == 2
    assert complaint in done.stderr
