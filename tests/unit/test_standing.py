"""The operator's instructions and skills, as files on a disk."""

import os
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from nexus.actors.session import standing
from nexus.actors.session.standing import skills
from nexus.policy.standing import description
from nexus.store import Transaction, repos
from nexus.store.schema import migrate

SECRET = "a-secret-value"


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """With the config in its usual folder, which is hidden from workers as a whole."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    config, state = tmp_path / ".config/nexus", tmp_path / "state"
    own = [config, config / "secrets", tmp_path / "keys/bot.pem", state]
    copy = state / "workers/w/skills"

    def save(name, content):
        (path := tmp_path / name.replace("@", ".config/nexus/")).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, os.PathLike):
            path.symlink_to(content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return SimpleNamespace(
        home=tmp_path,
        copy=copy,
        save=save,
        read=lambda *names: standing.read(
            config, own, names, copy, lambda text: text.replace(SECRET, "[redacted]")
        ),
        copied=lambda: {
            str(path.relative_to(copy)): path.read_bytes() for path in copy.rglob("*") if path.is_file()
        },
    )


def test_a_repos_file_is_found_in_any_case_and_by_its_present_name_first(desk):
    desk.save("@instructions.md", b"\xef\xbb\xbfOne {0}\r\nTwo\r\n")
    desk.save("@instructions/Opal/Old.MD", "FORMER")
    assert "\n\nOne {0}\nTwo\n\n" in desk.read().for_agent
    assert "FORMER" not in desk.read("other/old").for_agent
    assert "FORMER" in desk.read("opal/new", "opal/old").for_agent
    desk.save("@instructions/opal/new.md", "PRESENT")
    told = desk.read("opal/new", "opal/old").for_agent
    assert ("PRESENT" in told, "FORMER" in told) == (True, False)


def test_a_repo_answers_to_no_wildcard_and_to_no_name_that_another_has_taken():
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.row_factory = sqlite3.Row
        migrate(database)
        tx = Transaction(database, str)
        for pattern in ("opal/*", "opal/tool"):
            repos.cover(tx, pattern, 0, 7, [(1, "Opal/Tool", None)])
        repos.rename(tx, repos.get(tx, 1), "Opal/legacy")
        assert repos.names(tx, 1) == {"opal/tool", "opal/legacy"}
        repos.know(tx, 2, "opal/TOOL", 7)
        assert (repos.names(tx, 1), repos.names(tx, 2)) == ({"opal/legacy"}, {"opal/tool"})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Be brief".encode("utf-16"), "saved as UTF-16"),
        ("Be brief".encode("utf-16-be"), "saved as UTF-16"),
        ("Be\nbrief, café".encode("cp1252"), "as line 2 shows"),
        (b"{\\rtf1 Be brief}", "other than plain text"),
        (b"x" * 32_001, "over 32 kB"),
    ],
    ids=["utf-16", "no mark", "windows", "rich text", "long"],
)
def test_instructions_that_cannot_be_used_are_left_out_with_the_cause(desk, content, cause):
    desk.save("@instructions.md", content)
    found = desk.read()
    assert found.for_agent == ""
    assert cause in found.for_operator[0]


@pytest.mark.parametrize(
    "text",
    [
        "---\nname: x\ndescription: Use when: it fits\nlicense: MIT\n---\nBody",
        '---\ndescription: "Use when: it fits"\n---',
        "---\ndescription: >-\n  Use when:\n\n  it fits\nname: x\n---\nBody",
        "---\nname: x\n---\n\n# Use when: it fits\nBody",
        "Use when: it fits\n\ndescription: not this",
        '---\ndescription: "Use when: it fits"  # a remark\n---',
        "---\ndescription: 'Use when:\n  it fits' # a remark\nname: [\n---",
        "---\ndescription: | # a remark\n  Use when: it fits\n---",
        "---\ndescription: Use when: it fits # a remark\n---",
        '---\ndescription: "Use when:\\tit \\0\\ud800fits"\n---',
        "---\ndescription: # none\n---\n<!-- a\nremark -->\n# Use when: it fits",
    ],
)
def test_a_skills_description(text):
    assert description(text) == "Use when: it fits"


def test_links_to_an_agents_own_skills_and_to_dotfiles_work(desk):
    desk.save(".claude/skills/pdf/SKILL.md", "Reads PDFs")
    desk.save(".claude/skills/lint", desk.save("dotfiles/lint/SKILL.md", "Lints").parent)
    desk.save(".claude/CLAUDE.md", desk.save("dotfiles/CLAUDE.md", "FROM DOTFILES"))
    desk.save("@skills", desk.home / ".claude/skills")
    desk.save("@instructions.md", desk.home / ".claude/CLAUDE.md")
    found = desk.read()
    assert found.for_operator == ()
    assert "FROM DOTFILES" in found.for_agent
    assert desk.copied() == {"pdf/SKILL.md": b"Reads PDFs", "lint/SKILL.md": b"Lints"}


@pytest.mark.parametrize(
    "place",
    [
        "keys/bot.pem",
        "@secrets/TOKEN",
        "@nexus.yml",
        "state/nexus.db",
        ".ssh/notes.md",
        ".claude/.credentials.json",
    ],
)
def test_no_link_pulls_in_what_is_protected(desk, place):
    protected = desk.save(place, "CANARY")
    desk.save("@instructions.md", protected)
    desk.save("@instructions/opal/app.md", protected)
    desk.save("@skills/a/SKILL.md", "Fine")
    desk.save("@skills/a/file", protected)
    desk.save("@skills/a/folder", protected.parent)
    desk.save("@skills/a/home", desk.home)
    desk.save("@skills/b/SKILL.md", protected)
    found = desk.read("opal/app")
    assert "CANARY" not in found.for_agent
    assert b"CANARY" not in b"".join(desk.copied().values())
    assert desk.copied()["a/SKILL.md"] == b"Fine"
    assert "no worker may see" in found.for_operator[0]


def test_a_secret_that_was_copied_in_is_taken_out(desk):
    desk.save("@instructions.md", f"Use {SECRET}")
    desk.save("@skills/a/SKILL.md", f"Use {SECRET}")
    desk.save("@skills/a/image", binary := bytes(range(256)))
    found = desk.read()
    assert SECRET not in found.for_agent
    assert desk.copied() == {"a/SKILL.md": b"Use [redacted]", "a/image": binary}
    assert len(found.for_operator) == 2


def test_only_a_skill_that_has_changed_is_copied_again(desk):
    desk.save("@skills/a/SKILL.md", "A")
    desk.save("@skills/b/SKILL.md", "B")
    script, gone = desk.save("@skills/b/bin/run", "true"), desk.save("@skills/b/gone", "")
    desk.read()
    (desk.copy / "a/SKILL.md").write_text("not copied again")
    script.chmod(0o755)
    gone.unlink()
    desk.read()
    assert desk.copied() == {"a/SKILL.md": b"not copied again", "b/SKILL.md": b"B", "b/bin/run": b"true"}
    assert (desk.copy / "b/bin/run").stat().st_mode & 0o100


def test_a_skill_that_cannot_be_used_costs_no_other(desk):
    desk.save("@skills/good/SKILL.md", "Good")
    desk.save("@skills/good/loop", desk.home / ".config/nexus/skills/good")
    os.mkfifo(desk.home / ".config/nexus/skills/good/pipe")
    desk.save("@skills/README.md", "No skill")
    desk.save("@skills/dangling", desk.home / "nowhere")
    desk.save("@skills/huge/SKILL.md", "Huge")
    os.truncate(desk.save("@skills/huge/data", ""), skills.MAX_SKILL_BYTES)
    desk.save("@skills/wide/SKILL.md", "Wide".encode("utf-16"))
    found = desk.read()
    assert desk.copied() == {"good/SKILL.md": b"Good"}
    for note, cause in zip(found.for_operator, ["leads nowhere", "10 MB", "UTF-16"], strict=True):
        assert cause in note
