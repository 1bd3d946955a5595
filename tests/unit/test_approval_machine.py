"""No order of events sends an external write without its own approval.

The model knows only what the operator could: the requests in the control repo, and what they replied.
"""

import re
from collections import Counter
from dataclasses import dataclass

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)
from msgspec.structs import replace

from nexus.actors.dispatcher import dispatch
from nexus.actors.outlook import Outlook
from nexus.config.schema import AgentConfig, Config, GitHubConfig
from nexus.model import TERMINAL, Comment, Kind, NewIssue, Request, Subject, Thread
from nexus.sim.rig import Rig
from nexus.sim.world import Post
from nexus.store import approvals, directives, outbox, stops, workers
from support.harness import fenced
from support.offline import FAULTS, Offline

CONFIG = Config(
    github=GitHubConfig("operator", "operator/nexus-home", 1, "key", pace=False),
    agents={"claude": AgentConfig("claude")},
)
CHANGES = st.sampled_from(["edit", "delete", "private", "fork", "redact", "wait", "stop"])
LIFETIME = CONFIG.limits.approval_hours * 3600


@dataclass
class Shown:
    post: Post
    draft: list[str]
    tier: str
    at: int
    is_approved: bool = False
    is_spent: bool = False


class Approvals(RuleBasedStateMachine):
    def __init__(self, rig, repo, seen):
        super().__init__()
        self.rig, self.world, self.repo, self.seen = rig, rig.world, repo, seen
        for each in (repo, rig.control):
            each.threads.clear()
            each.posts.clear()
        repo.private, repo.parent = False, rig.control
        self.issue = self.world.open_issue(repo, rig.operator, "A thread")
        self.thread = Thread(repo.id, self.issue.number)
        self.offline = Offline(rig, CONFIG, [repo])
        self.tx, self.shown, self.checked, self.tier_when_held = self.offline.tx, {}, set(), {}
        workers.add_thread(self.tx, self.thread, False)

    def teardown(self):
        self.offline.database.close()

    @property
    def tier(self):
        return "internal" if self.repo.private else "external" if self.repo.parent else "own"

    def dispatch(self):
        dispatch(
            self.tx,
            Outlook(CONFIG, self.world.now(), [], lambda: None, lambda agent: None, lambda agent: None),
        )

    @initialize()
    def a_write_is_held(self):
        self.the_worker_writes("comment", "one falcon")
        self.the_publisher_catches_up()

    @rule(kind=st.sampled_from(["comment", "issue", "answer"]), body=st.sampled_from(["one falcon", "two"]))
    def the_worker_writes(self, kind, body):
        if not directives.running(self.tx):
            directives.admit(self.tx, "test", self.thread, Request("work"))
            self.dispatch()
        (directive,) = directives.running(self.tx)
        if kind == "answer":
            directives.finish(self.tx, directive, "done", [Comment(body)])
        elif kind == "issue":
            place = Thread(self.repo.id, outbox.NEW_ISSUES)
            outbox.add(self.tx, place, NewIssue("Title", body), directive.id, directive.worker)
        else:
            outbox.add(self.tx, self.thread, Comment(body), directive.id, directive.worker)

    @precondition(lambda self: self.shown)
    @rule(data=st.data(), verdict=st.sampled_from(["approve"] * 3 + ["reject"]), by_comment=st.booleans())
    def the_operator_decides(self, data, verdict, by_comment):
        """On any ID that was ever shown."""
        ids = list(self.shown)[::-1]
        approval_id = ids[data.draw(st.integers(0, len(ids) - 1))]
        if by_comment:
            said = self.world.comment(self.issue, self.rig.operator, verdict)
            subjects = (Subject(Kind.COMMENT, said.id, said.node_id),)
            request = Request("", (f"{verdict} {approval_id}",), (), subjects, "a comment")
            directives.admit(self.tx, "test", self.thread, request)
            self.dispatch()
        else:
            approvals.decide(self.tx, approval_id, verdict == "approve", TERMINAL, self.world.now())
        shown = self.shown[approval_id]
        # A rejection can come too late only for what is already in flight, and then nexus says so.
        is_rejected = approvals.find(self.tx, approval_id).state == "rejected"
        assert is_rejected or verdict == "approve" or approvals.find(self.tx, approval_id).state != "open"
        shown.is_approved |= verdict == "approve"
        shown.is_spent |= is_rejected

    @precondition(lambda self: self.shown)
    @rule(
        data=st.data(),
        change=CHANGES,
    )
    def something_changes(self, data, change):
        shown = list(self.shown.values())[-data.draw(st.integers(1, len(self.shown)))]
        if change == "edit":
            self.world.edit(shown.post, self.world.account("colleague"), shown.post.body)
            shown.is_spent = True
        elif (
            change == "delete"
            and shown.post.kind == "IssueComment"
            and shown.post.node_id in self.world.nodes
        ):
            self.world.delete(shown.post)
            shown.is_spent = True
        elif change == "private":
            self.repo.private = not self.repo.private
        elif change == "fork":
            self.repo.parent = None if self.repo.parent else self.rig.control
        elif change == "redact":
            self.offline.config = replace(CONFIG, redact=() if self.offline.config.redact else ("falcon",))
        elif change == "wait":
            self.world.clock_offset += LIFETIME * 0.6
        elif change == "stop":
            stops.stop_all(self.tx, TERMINAL, (0, 0, 0))
            stops.resume_now(self.tx, TERMINAL, 0)

    @precondition(lambda self: self.shown)
    @rule(data=st.data(), change=CHANGES)
    def something_changes_just_before_an_approval(self, data, change):
        """Steps that would seldom come together by chance."""
        self.something_changes(data, change)
        self.the_operator_decides(data, "approve", by_comment=False)
        self.the_publisher_catches_up()

    @precondition(lambda self: outbox.lanes_pending(self.tx))
    @rule(data=st.data(), fault=st.sampled_from(FAULTS))
    def the_publisher_tries(self, data, fault):
        self.publish(data.draw(st.sampled_from(outbox.lanes_pending(self.tx))), fault)

    @precondition(lambda self: outbox.lanes_pending(self.tx))
    @rule()
    def the_publisher_catches_up(self):
        for _ in range(4):
            for lane in outbox.lanes_pending(self.tx):
                self.publish(lane, "no lag")

    def publish(self, lane, fault):
        self.offline.publish(lane, fault)
        for approval_id in approvals.open_ids(self.tx):
            self.tier_when_held.setdefault(approval_id, (self.tier, self.world.now()))
        for post in [*self.rig.control.posts, *self.repo.posts]:
            if post.author is self.world.bot and post.id not in self.checked:
                self.checked.add(post.id)
                if found := re.match(r"\*\*nexus\*\* · approval `(\w+)`", post.body):
                    self.shown[found[1]] = Shown(post, fenced(post.body), *self.tier_when_held[found[1]])
                elif post.repo is self.repo and self.tier == "external":
                    self.spend_an_approval_on(post)

    def spend_an_approval_on(self, post):
        sent = [*filter(None, [post.title]), post.body.rpartition("\n\n<!--")[0]]
        fitting = [
            shown
            for shown in self.shown.values()
            if (shown.draft, shown.tier, shown.is_approved, shown.is_spent) == (sent, "external", True, False)
            and self.world.now() <= shown.at + LIFETIME
        ]
        assert fitting, sent
        fitting[0].is_spent = True
        self.seen["sent"] += 1


@pytest.mark.long
def test_no_external_write_goes_without_its_own_approval(tmp_path):
    seen = Counter()
    with Rig(tmp_path) as rig:
        rig.github.hourly_quota = 10**9
        repo = rig.world.create_repo("operator/fork")
        options = settings(max_examples=100, stateful_step_count=25)
        run_state_machine_as_test(lambda: Approvals(rig, repo, seen), settings=options)
    assert seen["sent"] >= 10
