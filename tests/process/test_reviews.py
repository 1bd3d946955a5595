"""A review with its notes is one turn."""

import pytest

from nexus.sim.server import Reply
from support.harness import BOT, Failing, instructions

NOTES = [("a.py", 3, "rename this"), ("b.py", 7, "drop that"), ("dir/c d.py", 9, "and test it")]


@pytest.mark.parametrize("summary", ["", "Nearly there."])
def test_a_review_and_its_notes_get_one_turn_and_no_thread_is_answered_twice(nexus, summary):
    nexus.start()
    pull = nexus.pull(author=nexus.bot)
    review = nexus.world.review(pull, nexus.operator, summary, NOTES)
    for note in review.children:
        nexus.answered(note)

    (prompt,) = nexus.prompts()
    own = [post for post in pull.under("PullRequestReviewComment") if post.author is nexus.bot]
    assert [(post.in_reply_to, post.body.split("\n")[0]) for post in own] == [
        (note, note.body) for note in review.children[not summary :]
    ]
    assert len(nexus.replies(pull)) == 1
    assert summary in instructions(prompt)
    assert nexus.marks(review) == (["eyes", "rocket"] if summary else [])
    for note, (path, line, text) in zip(review.children, NOTES, strict=True):
        assert f"[inline comment {note.id}]\n{text}" in instructions(prompt)
        assert f"the place of inline comment {note.id}\n{path}:{line}\n" in prompt


@pytest.mark.parametrize("touched", [True, False])
def test_notes_drafted_long_ago_arrive_when_their_review_is_submitted(nexus, touched):
    nexus.world.submitting_touches_notes = touched
    nexus.world.clock_offset = -3600
    pull = nexus.pull()
    review = nexus.world.review(pull, nexus.operator, f"{BOT} see the notes", NOTES, submit=False)
    nexus.world.clock_offset = 0
    nexus.start()
    nexus.ask(pull, "/help")
    assert nexus.prompts() == []

    nexus.world.submit(review)
    nexus.answered(review)
    (prompt,) = nexus.prompts()
    assert all(text in instructions(prompt) for _, _, text in NOTES)


def test_notes_that_reads_show_late_still_join_their_review(nexus):
    del nexus.config["github"]["settle_seconds"]
    nexus.start()
    nexus.github.faults.append(Failing("GET", r"/pulls/1/comments", Reply.of([]), times=2))
    review = nexus.world.review(nexus.pull(), nexus.operator, f"{BOT} see the notes", NOTES)
    nexus.answered(review.children[-1])
    assert len(nexus.prompts()) == 1


def test_a_tampered_note_is_dropped_and_a_tampered_or_skipped_summary_drops_all(nexus):
    nexus.start()
    world = nexus.world
    with world.lock:
        pulls = [nexus.pull(author=nexus.bot, head=f"b{number}") for number in range(4)]
        with_bad_note = world.review(pulls[0], nexus.operator, "Fine.", NOTES)
        world.edit(with_bad_note.children[0], nexus.colleague, "tampered")
        world.edit(world.review(pulls[1], nexus.operator, "Fine.", NOTES), nexus.colleague, "tampered")
        world.review(pulls[2], nexus.operator, "/skip", NOTES)
        world.review(pulls[3], nexus.operator, "")  # a bare approval
        probes = [world.review(pull, nexus.operator, "/help") for pull in pulls]
    for post in [with_bad_note, *probes]:
        nexus.answered(post)

    (prompt,) = nexus.prompts()
    assert "drop that" in instructions(prompt)
    assert "tampered" not in prompt
    assert [sum("edited it" in reply for reply in nexus.replies(pull)) for pull in pulls] == [1, 1, 0, 0]


def test_a_refused_review_stays_refused_and_a_skipped_one_stays_unseen(nexus):
    nexus.start()
    world, pull = nexus.world, nexus.pull(author=nexus.bot)
    with world.lock:
        world.review(pull, nexus.operator, "/skip", [("a.py", 1, "AN ASIDE")])
        refused = world.review(pull, nexus.operator, "REFUSED", NOTES)
        world.react(refused, nexus.colleague, "eyes")
    nexus.wait(lambda: nexus.replies(pull))
    refused.reactions.clear()
    world.edit(refused.children[0], nexus.colleague, "this has the review looked at again")
    nexus.wait(lambda: len(nexus.events("refused")) == 2)

    world.clock_offset += 1
    nexus.ask(pull, "hello")
    (prompt,) = nexus.prompts()
    assert "AN ASIDE" not in prompt
    assert "REFUSED" not in prompt
