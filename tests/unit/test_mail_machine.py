"""The real inbox, dispatcher, outbox and publisher on SQLite, under any order of work, stops and faults."""

import json
from itertools import count

import pytest
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from nexus.actors.dispatcher import dispatch
from nexus.actors.outlook import Outlook
from nexus.config.schema import AgentConfig, Config, GitHubConfig, Limits
from nexus.model import Comment, Kind, Request, Subject, Thread
from nexus.sim.rig import Rig
from nexus.store import directives, outbox, stops, workers
from support.offline import FAULTS, Offline

SLOTS = 2
CONFIG = Config(
    github=GitHubConfig("operator", "operator/nexus-home", 1, "key", pace=False),
    agents={"claude": AgentConfig("claude")},
    limits=Limits(workers=SLOTS),
)


class Mail(RuleBasedStateMachine):
    def __init__(self, rig):
        super().__init__()
        self.rig, self.world, self.numbers = rig, rig.world, count(1)
        self.issues = [self.world.open_issue(rig.control, rig.operator, "A thread") for _ in range(3)]
        self.offline = Offline(rig, CONFIG)
        self.tx, self.publish = self.offline.tx, self.offline.publish
        self.asked = []
        self.to_post = {issue.number: [] for issue in self.issues}  # by the model, in order

    def teardown(self):
        """Once the faults end, everything that was asked for gets its ending."""
        self.the_dispatcher_runs()
        stops.resume_now(self.tx, "the end", 0)
        for _ in self.asked:
            self.the_dispatcher_runs()
            for directive in directives.running(self.tx):
                self.answer(directive)
        while lanes := outbox.lanes_pending(self.tx):
            self.publish(lanes[0], None)
        self.nothing_is_doubled_reordered_or_unrecorded()
        for issue in self.issues:
            assert {body for body in self.to_post[issue.number] if "answer" in body} <= set(
                self.posted(issue)
            )
        for comment in self.asked:
            assert [mark for _, mark in comment.reactions] == ["eyes", "rocket"]
        self.offline.database.close()

    # The operator and the workers.

    @rule(place=st.integers(0, 2), command=st.sampled_from([*[None] * 6, "stop", "stop all", "resume"]))
    def the_operator_writes(self, place, command):
        comment = self.world.comment(self.issues[place], self.rig.operator, command or "work")
        thread, number = Thread(comment.repo.id, comment.number), next(self.numbers)
        subjects = (Subject(Kind.COMMENT, comment.id, comment.node_id),)
        text, commands = ("", (command,)) if command else ("work", ())
        workers.add_thread(self.tx, thread, False)
        directives.admit(
            self.tx, "test", thread, Request(text, commands, (), subjects, f"#{number}", (number, 0, 0))
        )
        self.asked.append(comment)

    @rule()
    def the_dispatcher_runs(self):
        dispatch(self.tx, Outlook(CONFIG, 0, [], lambda: None, lambda agent: None, lambda agent: None))

    @precondition(lambda self: directives.running(self.tx))
    @rule(
        data=st.data(),
        step=st.sampled_from(["aside", "aside", "put back", "answer", "answer", "answer late"]),
    )
    def a_worker_acts(self, data, step):
        directive = data.draw(st.sampled_from(directives.running(self.tx)))
        if step == "aside":  # the same one each time, as after a resume
            body = self.expect(directive, f"aside {directive.id}")
            outbox.add(
                self.tx, directive.thread, Comment(body), directive.id, directive.worker, purpose="comment"
            )
        elif step == "put back":
            directives.put_back(self.tx, directive, "a limit")
        elif step == "answer":
            self.answer(directive)
        else:
            stops.stop_worker(self.tx, directive.worker, [directive], "the terminal")
            directives.finish(self.tx, directive, "done", [Comment("answer of a stopped turn")])

    def answer(self, directive):
        earlier = directives.unfinished_of(self.tx, directive.worker)
        assert earlier[0].id == directive.id
        parts = [
            self.expect(directive, f"answer {directive.id}.{part}") for part in range(directive.id % 2 + 1)
        ]
        directives.finish(self.tx, directive, "done", list(map(Comment, parts)))

    def expect(self, directive, body):
        if body not in self.to_post[directive.thread.number]:
            self.to_post[directive.thread.number].append(body)
        return body

    # The publisher, started anew each time, and the network.

    @precondition(lambda self: outbox.lanes_pending(self.tx))
    @rule(data=st.data(), faults=st.lists(st.sampled_from(FAULTS), min_size=1, max_size=4))
    def the_publisher_tries(self, data, faults):
        lane = data.draw(st.sampled_from(outbox.lanes_pending(self.tx)))
        for fault in faults:
            self.publish(lane, fault)

    # What must always hold.

    def posted(self, issue):
        return [
            post.body.rpartition("\n\n<!--")[0] for post in issue.children if post.author is self.world.bot
        ]

    @invariant()
    def turns_keep_to_their_slots_and_to_stop(self):
        busy = directives.busy_workers(self.tx)
        assert len(set(busy)) == len(busy) <= (0 if stops.latch(self.tx).stopped else SLOTS)

    @invariant()
    def nothing_is_doubled_reordered_or_unrecorded(self):
        events = [json.loads(row["line"]) for row in self.tx.rows("SELECT line FROM events")]
        intents = {event["content"].get("body") for event in events if event["event"] == "write-intent"}
        for issue in self.issues:
            whole = [post.body for post in issue.children if post.author is self.world.bot]
            assert len(set(whole)) == len(whole)
            assert set(self.posted(issue)) <= intents
            by_workers = [body for body in self.posted(issue) if body.startswith(("aside", "answer"))]
            assert by_workers == [body for body in self.to_post[issue.number] if body in by_workers]


@pytest.mark.long
def test_inbox_and_outbox(tmp_path):
    with Rig(tmp_path) as rig:
        rig.github.hourly_quota = 10**9
        options = hypothesis_settings(max_examples=100, stateful_step_count=40)
        run_state_machine_as_test(lambda: Mail(rig), settings=options)
