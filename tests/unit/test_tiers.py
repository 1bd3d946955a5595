"""Tier, kind of write and scope, against what becomes of the write."""

import pytest
from msgspec.structs import replace

from nexus.model import (
    Comment,
    Dashboard,
    Kind,
    NewIssue,
    Notice,
    PullRequest,
    Reaction,
    Request,
    Spawn,
    Subject,
    Thread,
    ThreadEdit,
    Upload,
    Write,
    WriteState,
)
from nexus.policy.writes import Scope, Target, Tier, decide, digest, tier

OWN, SIBLING, ELSEWHERE = Thread(1, 1), Thread(1, 2), Thread(2, 1)
SCOPE = Scope(1, frozenset({OWN}))


def push(branch):
    return PullRequest("0" * 40, branch, "Title", "Body", None, False)


KINDS = {
    "reaction": (None, Reaction(Subject(Kind.COMMENT, 1, "C"), "eyes")),
    "comment": ("app-1", Comment("Body")),
    "issue": ("app-1", NewIssue("Title", "Body")),
    "own-push": ("app-1", push("nexus/app-1")),
    "other-push": ("app-1", push("feature")),
    "default-push": ("app-1", push("main")),
    "upload": ("app-1", Upload("assets/a", "key")),
    "notice": (None, Notice("Body")),
    "own-reply": (None, Comment("Body")),
    "status": (None, Comment("Body", is_confidential=True)),
    "edit": ("app-1", ThreadEdit(("bug",), "closed")),
    "progress": ("app-1", Comment("Body", is_progress=True)),
    "spawn": ("app-1", NewIssue("Title", "Body", Spawn("new", None, "claude", Request("Do it")))),
    "dashboard": (None, Dashboard("Body")),
}
# For each tier: on its own thread, on another in its repo, in another repo, and on its own thread once
# it knows something private. s: send, h: hold for approval, d: divert to the control repo, r: refuse,
# x: drop.
TABLE = """
                internal   user-public   external-public
reaction        s s s s    s s s s       s s s s
comment         s s h s    s h h h       h h h h
issue           s s h s    h h h h       h h h h
own-push        s s h s    s s h h       h h h h
other-push      s s h s    h h h h       h h h h
default-push    r r r r    r r r r       r r r r
upload          s s s s    r r r r       r r r r
notice          s s s s    r r r r       r r r r
own-reply       s s s s    s s s d       d d d d
status          s s s s    d d d d       d d d d
edit            s s h s    s h h h       h h h h
progress        s s x s    s x x x       x x x x
spawn           s s s s    r r r r       r r r r
dashboard       s s s s    r r r r       r r r r
"""
ROWS = {kind: cells for kind, *cells in map(str.split, TABLE.split("\n")[2:-1])}
PLACES = [(OWN, SCOPE), (SIBLING, SCOPE), (ELSEWHERE, SCOPE), (OWN, replace(SCOPE, knows_private=True))]


def write(kind, thread=OWN, **more):
    worker, content = KINDS[kind]
    return Write(1, thread, content, 1, worker, "marker", WriteState.QUEUED, None, None, None, **more)


def target(tier=Tier.INTERNAL, **more):
    return Target("o/app", tier, "main", **more)


@pytest.mark.parametrize("kind", KINDS)
def test_the_table(kind):
    decided = [decide(write(kind, thread), target(each), scope) for each in Tier for thread, scope in PLACES]
    assert [decision.action.replace("drop", "x")[0] for decision in decided] == ROWS[kind]
    assert all(decision.reason for decision in decided if decision.action in ("hold", "refuse"))


@pytest.mark.parametrize(
    ("private", "fork", "owner", "expected"),
    [
        (True, True, 8, Tier.INTERNAL),
        (False, False, 7, Tier.USER_PUBLIC),
        (False, True, 7, Tier.EXTERNAL),
        (False, False, 8, Tier.EXTERNAL),
        (False, None, 7, Tier.EXTERNAL),
        (False, False, None, Tier.EXTERNAL),
    ],
)
def test_a_repos_tier(private, fork, owner, expected):
    assert tier(private, fork, owner, operator_id=7) is expected


def test_a_control_repo_worker_has_only_its_own_thread():
    scope, control = Scope(None, frozenset({OWN})), target(is_control=True, notices_issue=3)
    asked = [write("comment"), write("comment", SIBLING), write("issue"), write("comment", Thread(1, 3))]
    assert [decide(each, control, scope).action for each in asked] == ["send", "hold", "hold", "refuse"]


def test_a_public_control_repo_gets_only_reactions():
    control = target(Tier.USER_PUBLIC, is_control=True)
    assert {kind for kind in KINDS if decide(write(kind), control, SCOPE).action != "wait"} == {"reaction"}


@pytest.mark.parametrize("each", Tier)
def test_a_protected_path_or_an_earlier_hold_needs_approval_in_any_tier(each):
    assert decide(write("own-push"), target(each), SCOPE, ["it is protected"]).action == "hold"
    assert decide(write("comment", was_held=True), target(each), SCOPE).action == "hold"


def test_the_digest_binds_the_target_and_every_part_of_the_draft():
    held, place = write("own-push"), target()
    changes = {"commit": "1" * 40, "branch": "b", "title": "t", "body": "b", "base": "b", "draft": True}
    digests = [
        digest(held, place, held.content),
        *(digest(held, place, replace(held.content, **{key: value})) for key, value in changes.items()),
        *(
            digest(held, replace(place, **{key: "x"}), held.content)
            for key in ("name", "tier", "default_branch")
        ),
        *(
            digest(replace(held, **change), place, held.content)
            for change in ({"id": 2}, {"thread": SIBLING})
        ),
    ]
    assert len(set(digests)) == len(digests)
