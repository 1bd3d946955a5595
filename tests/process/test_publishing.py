"""Clones, pushes, pull requests, and where a worker may write."""

import shutil

import pytest

from support.harness import COMMIT, PUBLISH, Failing, comment, results, tool


def test_a_reply_carries_nexus_own_findings_whatever_the_agent_claims(nexus):
    nexus.start()
    issue = nexus.thread()
    answer = nexus.ask(
        issue, COMMIT, "sh: touch stray", "I opened a pull request.", "sh: printf '\\n<!%s' --"
    )
    assert nexus.pulls() == []
    assert nexus.app.git.git("branch", "--format=%(refname:short)") == "main"
    findings = answer.partition("<!--\n```")[2]
    assert "Nothing was pushed in this turn." in findings
    assert "Do the work" in findings.partition("Not published:")[2]
    assert "Files with uncommitted changes: 1" in findings

    answer = nexus.ask(issue, PUBLISH, "sh: rm stray")
    assert [line[:8] for line in answer.split("\n") if line.startswith("- ")] == ["- Pushed"]


def test_a_repeated_call_repeats_no_write_and_a_changed_one_updates(nexus):
    nexus.app.git.commit("refs/heads/release/1.x", {"r": "r"}, "Release", "refs/heads/main")
    nexus.start()
    issue = nexus.thread()
    draft = 'tool: open_pull_request {"title": "A", "body": "B", "base": "release/1.x", "draft": true}'
    nexus.ask(issue, COMMIT, draft, draft, comment(body="once"), comment(body="once"))
    (pull,) = nexus.pulls()
    assert (pull.base, pull.draft, pull.edits) == ("release/1.x", True, [])
    assert sum(reply.startswith("once") for reply in nexus.replies(issue)) == 1

    nexus.ask(issue, COMMIT, PUBLISH)
    assert nexus.pulls() == [pull]
    assert (pull.title, pull.base) == ("The work", "release/1.x")
    assert pull.body.startswith("As asked.")

    pull.state = "closed"
    nexus.ask(issue, COMMIT, PUBLISH)
    assert [found.state for found in nexus.pulls()] == ["closed", "open"]


def test_each_turn_starts_with_fresh_origin_and_history_is_never_rewritten(nexus):
    nexus.start()
    issue = nexus.thread()
    nexus.ask(issue, COMMIT, PUBLISH)
    published = nexus.app.git.tip("refs/heads/nexus/app-1")

    answer = nexus.ask(
        issue, "sh: git commit -q --amend -m Rewritten", PUBLISH, "sh: git push -qf origin HEAD:main"
    )
    assert "refused: git push failed" in answer
    assert "A pull request was refused" in answer
    assert nexus.app.git.tip("refs/heads/nexus/app-1") == published

    nexus.app.git.commit("refs/heads/main", {"upstream.txt": "moved on"}, "Upstream")
    nexus.ask(
        issue, "sh: git reset -q --hard origin/nexus/app-1 && git merge -q --no-edit origin/main", PUBLISH
    )
    assert nexus.app.git.git("show", "nexus/app-1:upstream.txt") == "moved on"
    assert nexus.app.git.git("log", "--format=%s", "main") == "Upstream\nInitial commit"


def test_a_same_repo_pull_request_is_fast_forwarded_and_keeps_its_description(nexus):
    nexus.start()
    pull = nexus.pull()
    nexus.ask(pull, COMMIT, PUBLISH)
    assert nexus.app.git.git("log", "--format=%s", "feature") == "Do the work\nA feature\nInitial commit"
    assert (pull.title, pull.body, nexus.pulls()) == ("A feature", "Please look.", [])


def test_a_forks_pull_request_named_main_is_checked_out_and_our_main_is_untouched(nexus):
    nexus.start()
    pull = nexus.world.open_pull(
        nexus.app, nexus.colleague, "From a fork", "", "main", "main", from_fork=True
    )
    nexus.app.git.commit("refs/pull/1/head", {"fork.txt": "FORKED"}, "Fork work", "refs/heads/main")
    assert "FORKED" in nexus.ask(pull, "sh: cat fork.txt", COMMIT, PUBLISH)
    assert nexus.app.git.git("log", "--format=%s", "main") == "Initial commit"
    assert nexus.pulls()[0].head == "nexus/app-1"

    nexus.app.git.commit("refs/pull/1/head", {"fork.txt": "MOVED ON"}, "More fork work")
    assert "MOVED ON" in nexus.ask(pull, "sh: git show pull/1:fork.txt")
    assert "latest head at pull/1" in nexus.prompts()[-1]


def test_a_rejected_push_keeps_the_commits_and_names_the_cause_once(nexus):
    hook = nexus.app.git.path / "hooks" / "pre-receive"
    hook.parent.mkdir()
    hook.write_text("#!/bin/sh\necho 'refusing to update a workflow without workflows permission'\nexit 1\n")
    hook.chmod(0o755)
    nexus.start()
    issue = nexus.thread()
    findings = nexus.ask(issue, COMMIT, PUBLISH).partition("**nexus**")[2]
    assert "without workflows permission" in findings
    assert "Do the work" in findings.partition("Not published")[2]
    assert len(nexus.requests("POST", "git-receive-pack")) == 1

    hook.unlink()
    assert "Pushed" in nexus.ask(issue, PUBLISH)


def test_bad_calls_are_refused_with_the_reason(nexus):
    nexus.start()
    malformed = (
        "sh: git update-ref HEAD $(printf 'tree %s\\nparent %s\\nauthor x\\ncommitter x\\n\\nbad' "
        "$(git write-tree) $(git rev-parse HEAD) | git hash-object -t commit -w --literally --stdin)"
    )
    answer = nexus.ask(
        nexus.thread(),
        PUBLISH,
        'tool: open_pull_request {"title": "A", "body": "", "base": "--all"}',
        'tool: open_pull_request {"title": "A"}',
        comment(body=" "),
        comment(body="x", number=99),
        malformed,
        PUBLISH,
    )
    refusals = [line for line in answer.split("\n") if line.startswith("refused: ")]
    causes = [
        "no commits beyond main",
        "no branch --all",
        "field `body`",
        "$.body",
        "404",
        "index-pack failed",
    ]
    assert [cause in line for cause, line in zip(causes, refusals, strict=True)] == [True] * 6
    assert nexus.pulls() == []
    assert "this thread has no repository" in nexus.ask(nexus.thread(nexus.control), PUBLISH)


def test_a_runaway_agent_is_cut_off_after_thirty_writes(nexus):
    nexus.start()
    issue = nexus.thread(nexus.control)
    answer = nexus.ask(issue, *(comment(body=f"spam {number}") for number in range(32)))
    assert answer.count("refused: a turn may make 30 writes at most") == 2
    assert len(nexus.replies(issue)) == 31


@pytest.mark.long
@pytest.mark.parametrize(
    ("nexus", "name", "default", "head"),
    [
        ({"operator": "007"}, "007/.github", "trunk/é#1%2F&x=$(id)", 'it\'s+a/"branch";@'),
        ({"operator": "no_Corp"}, "A-b/-_.lock..x", "-dash", "nexus"),
        ({"operator": "null"}, "null/---", "nexus", "日本語/\u00a0\u2028x"),
    ],
    indirect=["nexus"],
)
def test_any_legal_name_works(nexus, name, default, head):
    repo = nexus.world.create_repo(name, {"README.md": "x"}, default_branch=default)
    nexus.config["github"]["repos"] = [name]
    nexus.start()
    theirs = nexus.pull(repo, head=head)

    assert "Pushed" in nexus.ask(theirs, COMMIT, PUBLISH)
    assert "Pushed" in nexus.ask(nexus.thread(repo), COMMIT, PUBLISH)
    (ours,) = nexus.pulls(repo)
    assert ours.base == default
    for branch in (head, ours.head):
        assert repo.git.git("log", "-1", "--format=%s", f"refs/heads/{branch}") == "Do the work"


@pytest.mark.long
def test_an_empty_repo_and_a_broken_clone_still_get_answers(nexus):
    empty = nexus.world.create_repo("Operator/empty")
    nexus.config["github"]["repos"].append(empty.full_name)
    nexus.start()
    assert "refused: there is no branch main" in nexus.ask(nexus.thread(empty), COMMIT, PUBLISH)

    issue = nexus.thread()
    assert "clone could not be checked" in nexus.ask(issue, "sh: rm -rf .git")
    answer = nexus.ask(issue, "STILL HERE")
    assert "STILL HERE" in answer
    assert "could not be brought up to date" in answer


def test_a_closed_pull_requests_branch_is_left_alone(nexus):
    nexus.start()
    pull = nexus.pull()
    asked = nexus.say(pull, COMMIT, "hold: it", PUBLISH)
    release = nexus.holding("it")
    pull.state = "closed"
    release()
    nexus.answered(asked)
    assert "refused: the pull request that this branch belongs to is closed" in nexus.replies(pull)[0]

    assert "Pushed" in nexus.ask(pull, PUBLISH)
    assert nexus.pulls()[0].head == "nexus/app-1"
    assert nexus.app.git.git("log", "-1", "--format=%s", "feature") == "A feature"


def test_a_workspace_that_the_operator_deleted_is_cloned_again_at_its_branch(nexus):
    nexus.start()
    issue = nexus.thread()
    nexus.ask(issue, COMMIT, PUBLISH)
    for folder in ("workers", "mirrors"):
        shutil.rmtree(nexus.state.root / folder)
    assert "Pushed" in nexus.ask(issue, COMMIT, PUBLISH)
    assert nexus.app.git.git("rev-list", "--count", "main..nexus/app-1") == "2"


@pytest.mark.long
def test_a_push_that_keeps_failing_delays_no_comment_and_gives_way_to_the_next(nexus):
    nexus.start()
    nexus.github.faults.append(broken := Failing("POST", "git-receive-pack", 500, times=10**6))
    issue = nexus.thread()
    asked = nexus.say(issue, COMMIT, PUBLISH.replace("tool:", "start:"), "hold: it")
    nexus.wait(lambda: nexus.requests("POST", "git-receive-pack"))
    nexus.holding("it")()
    nexus.answered(asked)
    assert "is queued for publishing" in nexus.replies(issue)[0]

    asked = nexus.say(issue, "sh: git commit -q --amend -m Mended", PUBLISH)
    nexus.wait(lambda: nexus.events("write-refused", cause="the worker has published again since"))
    broken.times = 0
    nexus.answered(asked)
    assert nexus.app.git.git("log", "--format=%s", "main..nexus/app-1") == "Mended"


def test_an_upload_whose_connection_drops_lands_once(nexus):
    nexus.start()
    nexus.github.faults.append(Failing("PUT", "/contents/", None, after=True))
    assert results(nexus.ask(nexus.thread(), tool("upload", path="README.md"))) == ["done"]
    assert nexus.control.git.git("rev-list", "--count", "main") == "1"
