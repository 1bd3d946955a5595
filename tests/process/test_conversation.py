"""Questions, progress, steering, routing, and the end of a thread."""

from nexus.sim.model import Use, error
from support.harness import BOT, HOLD, Failing, Gate, bash, instructions, results, tool

ASK = tool("ask", question="Which colour?", options=["red", "blue"])


def test_progress_and_a_question_make_no_noise_and_a_number_goes_on_with_the_work(nexus):
    issue = nexus.start().thread()
    steps = [tool("progress", text=f"step {number}") for number in range(1, 11)]
    nexus.ask(issue, *steps, ASK, tool("ask", question="And?"), "LAST WORDS")
    status, question = nexus.replies(issue)
    assert "step 10" in status
    assert "step 1\n" not in status
    assert len(nexus.requests("PATCH", "/issues/comments/")) <= 3
    assert question.index("LAST WORDS") < question.index("@Operator")
    assert "1. red\n2. blue\n\nReply in your own words, or with one of `1`, `2`\n\n<!--" in question
    assert results(question)[-2:] == ["done", "refused"]
    assert nexus.status()["workers"][0]["state"] == "asking"

    nexus.restart()
    aside = nexus.world.comment(issue, nexus.operator, "@colleague what do you think?")
    nexus.world.comment(issue, nexus.colleague, "1")
    nexus.answered(nexus.world.comment(issue, nexus.operator, "2"))
    prompt = nexus.prompts()[-1]
    assert "picked option 2" in instructions(prompt)
    assert "2. blue" in prompt
    assert "blue" not in instructions(prompt)

    chat = nexus.world.comment(issue, nexus.operator, "Thanks, all.")
    nexus.world.delete(issue.children[1])
    nexus.ask(issue, tool("progress", text="again"))
    assert (nexus.marks(aside), nexus.marks(chat), len(nexus.prompts())) == ([], [], 3)
    assert sum("`app-1`, at " in reply for reply in nexus.replies(issue)) == 1


def test_where_writes_need_approval_progress_asks_for_none_and_a_question_stays_open_until_posted(nexus):
    theirs = nexus.watch("someone/theirs", private=False)
    issue = nexus.start().thread(theirs)
    nexus.say(issue, tool("progress", text="halfway"), "hold: it")
    nexus.wait(lambda: "halfway" in nexus.board("In flight") and nexus.events("write-refused"))
    assert (nexus.approvals(), nexus.replies(issue), nexus.notices()) == ([], [], [])

    nexus.answered(nexus.say(other := nexus.thread(theirs), ASK))
    nexus.answered(nexus.say(other, "a remark"))
    question = next(held for held in nexus.held(3) if "Which colour?" in held.draft)
    assert nexus.cli("approve", question.id).returncode == 0
    nexus.answered(nexus.world.comment(other, nexus.operator, "2"))
    assert "picked option 2" in nexus.prompts("theirs-2")[-1]


def test_a_comment_steers_the_turn_and_is_the_next_turn_if_that_fails(nexus, model):
    model.scripts = {"begin": [bash(HOLD), "Unsteered."], "in blue": ["Done in blue."]}
    issue = nexus.start().thread()
    asked = nexus.say(issue, "begin")
    release = nexus.holding("it")
    steering = nexus.say(nexus.overview, "@App-1: in blue")
    nexus.wait(lambda: nexus.events("steer"))
    nexus.kill()
    release()
    nexus.start().answered(steering)
    nexus.answered(asked)
    said = nexus.replies(issue) + nexus.replies(nexus.overview)
    assert sum("Done in blue." in reply for reply in said) == 1


def test_a_write_made_for_a_steering_comment_is_not_made_again_when_that_has_its_own_turn(nexus, model):
    once = Use("mcp__nexus__create_issue", {"title": "Once", "body": "Only."})
    model.scripts = {"begin": [bash(HOLD), "Unsteered."], "in blue": [once, bash(HOLD), "Done in blue."]}
    issue = nexus.start().thread()
    asked = nexus.say(issue, "begin")
    release = nexus.holding("it")
    steering = nexus.say(issue, "in blue")
    nexus.wait(lambda: nexus.events("steer"))
    nexus.github.faults.append(gate := Gate("POST", "/app/issues$"))
    release()
    nexus.wait(gate.reached.is_set)
    refusal = error(400, "invalid_request_error", "No.")
    model.faults.append(lambda call, serve: serve() if b"was cut off" in call.body else refusal)
    gate.opened.set()
    nexus.answered(steering)
    assert "did not finish" in nexus.replies(issue)[0]
    assert "Done in blue." in nexus.replies(issue)[1]
    assert len(nexus.events("tool", tool="create_issue")) == 2
    assert [thread.title for thread in nexus.app.threads.values()] == [asked.thread.title, "Once"]


def test_a_model_chosen_while_a_turn_begins_keeps_the_conversation(nexus, model):
    model.scripts = {"begin": ["BEGUN"], "go on": ["Going on."]}
    issue = nexus.start().thread()
    nexus.ask(issue, "begin")
    nexus.restart().github.faults.append(gate := Gate("GET", "info/refs"))
    asked = nexus.say(issue, "go on")
    nexus.wait(gate.reached.is_set)
    nexus.ask(issue, "/model opus")
    gate.opened.set()
    nexus.answered(asked)
    assert any(message["role"] == "assistant" for message in model.calls[-1].json()["messages"])


def test_a_name_routes_words_and_commands_and_an_unknown_one_gets_the_list(nexus):
    site = nexus.watch("Operator/site", private=False)
    overview, issue, public = nexus.start().overview, nexus.thread(), nexus.thread(site)
    for thread in (issue, public):
        nexus.ask(thread, "hello")
    assert "The workers are: `site-1`, `app-1`." in nexus.ask(overview, "@nobody: hello")
    assert "Only its `/stop all` was carried out" in nexus.ask(overview, "@nobody: /stop all")
    assert nexus.cli("resume").returncode == 0
    assert nexus.ask(overview, "@app-1 ROUTED").startswith("did: ROUTED")
    assert instructions(nexus.prompts("app-1")[-1]).endswith("\n\nROUTED")

    # Its question goes where a reply comes back to it.
    nexus.ask(overview, f"@app-1: {ASK}")
    nexus.told(issue, "Which colour?")
    asked = nexus.say(overview, "@app-1: 1", "hold: it")
    nexus.holding("it")
    assert "2. blue" in nexus.prompts("app-1")[-1]
    assert "**Stopped.** (`app-1`)" in nexus.ask(overview, "/stop app-1")
    nexus.answered(asked)
    assert nexus.prompts("coordinator") == []

    # A public thread reaches no other repo's worker, and a private word makes a public one careful.
    nexus.answered(nexus.world.comment(public, nexus.operator, f"{BOT} @app-1: tell me"))
    assert "The workers are: `site-1`." in nexus.noticed("no worker `app-1`")
    assert results(
        nexus.ask(overview, "@site-1: " + tool("comment", body="x", repo=site.full_name, number=1))
    ) == ["held"]


def test_each_inline_comment_is_answered_once_in_its_own_review_thread(nexus):
    pull = nexus.start().pull(author=nexus.bot)
    nexus.github.faults.append(Failing("POST", "/replies$", 502, after=True))
    (note,) = nexus.world.review(pull, nexus.operator, "", [("a.py", 3, "why this?")]).children
    nexus.answered(note)
    nexus.answered(nexus.world.reply(note, nexus.operator, "and then?"))
    own = [post for post in pull.under("PullRequestReviewComment") if post.author is nexus.bot]
    assert [post.in_reply_to for post in own] == [note, note]
    assert "why this?" in own[0].body
    assert nexus.replies(pull) == []

    (doomed,) = nexus.world.review(pull, nexus.operator, "", [("a.py", 4, "hold: it")]).children
    release = nexus.holding("it")
    nexus.world.delete(doomed)
    release()
    nexus.told(pull, "did:")


def test_closing_a_thread_retires_its_worker_and_only_the_operators_closing_ends_a_turn(nexus):
    mine, theirs = nexus.start().thread(), nexus.thread()
    ended, spared = nexus.say(mine, "hold: a"), nexus.say(theirs, ASK, "hold: b")
    _, release = nexus.holding("a"), nexus.holding("b")
    nexus.world.clock_offset += 5
    nexus.world.close(theirs, nexus.colleague)
    nexus.wait(lambda: nexus.events("closed"))
    nexus.world.close(mine, nexus.operator)
    nexus.answered(ended)
    assert "Stopped" in nexus.replies(mine)[0]
    release()
    nexus.answered(spared)
    assert nexus.replies(theirs)[-1].startswith("did:")
    assert [worker["state"] for worker in nexus.status()["workers"]] == ["retired", "retired"]

    nexus.world.reopen(mine)
    with nexus.world.lock:
        last = nexus.say(mine, "a last word")
        nexus.world.close(mine, nexus.operator)
    nexus.answered(last)
    assert nexus.replies(mine)[-1].startswith(f"did: {BOT}\na last word")


def test_edit_thread_follows_the_tiers(nexus):
    site = nexus.watch("Operator/site", private=False)
    own, other = nexus.start().thread(site), nexus.thread(site)
    answer = nexus.ask(
        own,
        tool("edit_thread", labels=["bug"], state="closed"),
        tool("edit_thread", number=other.number, labels=["duplicate"], state="closed"),
        tool("edit_thread", labels=["Nexus:overview"]),
        tool("edit_thread"),
    )
    assert results(answer) == ["done", "held", "refused", "refused"]
    assert (own.labels, own.state, other.labels, other.state) == (["bug"], "closed", [], "open")
    (held,) = nexus.held()
    assert held.draft == "Add the label: duplicate\nClose it."
    assert nexus.cli("approve", held.id).returncode == 0
    assert (other.labels, other.state) == (["duplicate"], "closed")
