"""The six rules, for each kind of candidate. A later text's answer shows that one was passed over."""

import pytest

from support.harness import BOT, instructions

KINDS = ["issue", "comment", "review", "note"]
CANARY = "canary-word"


def write(nexus, kind, repo, text, author=None, via_app=None, on=None):
    """Publish `text` as that kind of candidate."""
    world, author = nexus.world, author or nexus.operator
    if kind == "issue":
        return world.open_issue(repo, author, "A title", text, via_app)
    if kind == "comment":
        return world.comment(on or nexus.thread(repo), author, text, via_app)
    if not repo.git.tip("refs/heads/main"):
        repo.git.commit("refs/heads/main", {"README.md": "# home\n"}, "Initial commit")
    pull = on or nexus.pull(repo, head=f"feature-{len(repo.threads)}")
    if kind == "review":
        return world.review(pull, author, text)
    return world.review(pull, author, "", [("feature.txt", 1, text)]).children[0]


def passed(nexus, *posts):
    """Wait until the daemon has gone past `posts`, and return what it had said on each one's thread."""
    with nexus.world.lock:
        # A note sorts after any other kind in the same second, and a review draws the deepest look.
        probes = [
            nexus.say(post.thread, "/help")
            if post.thread.kind == "Issue"
            else nexus.world.review(post.thread, nexus.operator, f"{BOT} /help")
            for post in posts
        ]
    for probe in probes:
        nexus.answered(probe)
    return [
        [reply for reply in nexus.replies(post.thread) if "Open a comment with" not in reply]
        for post in posts
    ]


def assert_untouched(nexus, *posts):
    assert passed(nexus, *posts) == [[]] * len(posts)
    assert not any(map(nexus.marks, posts))
    assert nexus.status()["workers"] == []


def assert_explained_once(nexus, cases):
    """`cases` maps each post to the words that its explanation must hold."""
    for post, said in zip(cases, passed(nexus, *cases), strict=True):
        url = nexus.github.bodies.html_url(post)
        (explanation,) = said
        assert cases[post] in explanation
        assert url in explanation
        assert nexus.marks(post) == []
        assert nexus.wait(lambda url=url: nexus.events("refused", url=url))
    assert nexus.status()["workers"] == []


def assert_runs(nexus, *posts):
    for post in posts:
        nexus.answered(post)
        assert nexus.marks(post) == ["eyes", "rocket"]
        answers = [each for each in post.thread.under(post.kind) if each.in_reply_to is post]
        assert CANARY in (answers[-1].body if answers else nexus.replies(post.thread)[-1])
    assert len(nexus.prompts()) == len(posts)


@pytest.fixture(params=[pytest.param(kind, marks=[pytest.mark.long] * (kind != "comment")) for kind in KINDS])
def kind(request):
    return request.param


def test_rule_1_only_the_operators_id_drives(nexus, kind):
    nexus.start()
    nexus.world.rename_account(nexus.operator, "renamed")
    squatter = nexus.world.account("Operator")
    nexus.world.rename_account(nexus.app.owner, "renamed")
    nexus.world.repos[nexus.app.id].old_names.append("operator/app")
    nexus.control.old_names.append("operator/nexus-home")
    others = [nexus.colleague, squatter, nexus.world.account("operator[bot]", "Bot"), nexus.bot]
    with nexus.world.lock:
        posts = [write(nexus, kind, nexus.control, f"{BOT} {CANARY}", author) for author in others]
        posts.append(write(nexus, kind, nexus.control, CANARY, nexus.colleague))
        posts[-1].author = None
    nexus.restart()  # the pin holds, though the configured login is now the squatter's

    said = passed(nexus, *posts)
    assert [reply for replies in said for reply in replies if CANARY not in reply] == []
    assert not any(map(nexus.marks, posts))
    assert nexus.status()["workers"] == []
    assert_runs(nexus, write(nexus, kind, nexus.control, CANARY))


@pytest.mark.parametrize("kind", ["issue", "comment"])
def test_rule_1_another_app_cannot_post_for_the_operator(nexus, kind):
    nexus.start()
    assert_explained_once(
        nexus, {write(nexus, kind, nexus.control, CANARY, via_app="helper"): "App `helper`"}
    )


def test_rule_2_anyone_elses_edit_starts_nothing(nexus, kind):
    nexus.start()
    world, cases = nexus.world, {}

    def edited(edits, reason, repo=nexus.control, text="harmless"):
        post = write(nexus, kind, repo, text)
        for editor, body in edits:
            world.edit(post, editor, body)
        cases[post] = reason

    with world.lock:
        edited([(nexus.colleague, CANARY)], "`colleague` edited it")
        edited([(nexus.colleague, CANARY), (nexus.operator, f"{CANARY}.")], "`colleague` edited it")
        edited([(nexus.bot, CANARY)], "`nexus-bot` edited it")
        edited([(None, CANARY)], "`ghost` edited it")
        edited([(nexus.colleague, CANARY)] + [(nexus.operator, CANARY)] * 100, "edit history is too long")
        edited([(nexus.colleague, "/skip")], "`colleague` edited it")
        edited([(nexus.colleague, f"{BOT} {CANARY}")], "`colleague` edited it", nexus.app)
        edited([(nexus.colleague, "no mention")], "`colleague` edited it", nexus.app, f"{BOT} {CANARY}")
    assert_explained_once(nexus, cases)

    for post in cases:
        world.edit(post, nexus.operator, f"{BOT} once more")
    assert_explained_once(nexus, cases)


def test_rule_2_the_operators_own_edit_counts_until_admission(nexus, kind):
    nexus.start()
    post = write(nexus, kind, nexus.app, "a forgotten mention")
    assert_untouched(nexus, post)
    nexus.world.edit(post, nexus.operator, f"{BOT} {CANARY}")
    assert_runs(nexus, post)

    nexus.world.edit(post, nexus.operator, f"{BOT} {CANARY} with a typo fixed")
    post.reactions.clear()  # the store remembers it, not the reactions
    nexus.restart()
    assert len(passed(nexus, post)[0]) == (kind != "note")  # whose answer is in its review thread
    assert len(nexus.prompts()) == 1


def test_rule_3_reactions(nexus, kind):
    nexus.start()

    def marked(account, content):
        post = write(nexus, kind, nexus.control, CANARY)
        nexus.world.react(post, account, content)
        return post

    with nexus.world.lock:
        by_others = {marked(nexus.colleague, "eyes"): "👀", marked(nexus.colleague, "rocket"): "🚀"}
        handled = [marked(nexus.operator, "rocket"), marked(nexus.bot, "eyes"), marked(nexus.bot, "rocket")]
    assert_explained_once(nexus, by_others)
    assert passed(nexus, *handled) == [[], [], []]
    assert [nexus.marks(post) for post in handled] == [[], ["eyes"], ["rocket"]]

    with nexus.world.lock:
        harmless = [marked(nexus.operator, "eyes"), marked(nexus.colleague, "heart")]
    assert_runs(nexus, *harmless)


def test_rule_4_skip(nexus, kind):
    nexus.start()
    skipped = [f"/skip\n{CANARY}", f"{BOT} /SKIP {CANARY}", f"{CANARY}\r\n<!-- nexus:skip -->"]
    assert_untouched(nexus, *[write(nexus, kind, nexus.control, text) for text in skipped])
    not_skipped = [f"{CANARY}\n/skip", f"> /skip\n\n{CANARY}", f"{CANARY} `<!-- nexus:skip -->`"]
    assert_runs(nexus, *[write(nexus, kind, nexus.control, text) for text in not_skipped])


def test_rule_5_elsewhere_it_must_be_addressed_to_the_bot(nexus, kind):
    unwatched = nexus.world.create_repo("Operator/unwatched", {"README.md": "x"})
    nexus.start()
    ignored = write(nexus, kind, unwatched, f"{BOT} {CANARY}")
    to_people = [CANARY, f"`{BOT}`", f"> {BOT} said\n\nI agree", f"{BOT}-two hi", f"<!-- {BOT} -->hi"]
    assert_untouched(nexus, *[write(nexus, kind, nexus.app, text) for text in to_people])

    posts = [write(nexus, kind, nexus.app, f"Over to you, @Nexus-Bot: {CANARY}")]
    if kind != "issue":
        posts.append(write(nexus, kind, nexus.app, CANARY, on=nexus.pull(author=nexus.bot, head="bots")))
    assert_runs(nexus, *posts)
    assert nexus.marks(ignored) == []


def test_rule_6_a_first_start_replays_no_history_but_downtime_loses_nothing(nexus, kind):
    history = write(nexus, kind, nexus.control, CANARY)
    nexus.start()
    nexus.world.edit(history, nexus.operator, f"{CANARY}, edited since")
    assert_untouched(nexus, history)

    nexus.stop()
    while_down = write(nexus, kind, nexus.control, CANARY)
    nexus.world.clock_offset += 3600
    nexus.start()
    assert_runs(nexus, while_down)


def test_rule_6_goes_by_when_the_repo_or_its_wildcard_was_first_watched(nexus):
    nexus.world.create_repo("team/first")
    nexus.config["github"]["repos"] = ["team/*"]
    nexus.start()
    nexus.stop()
    under_wildcard = write(nexus, "issue", nexus.world.create_repo("team/new"), f"{BOT} {CANARY}")
    before_listed = write(nexus, "issue", nexus.app, f"{BOT} {CANARY}")
    nexus.config["github"]["repos"].append(nexus.app.full_name)
    nexus.start()

    assert_runs(nexus, under_wildcard)
    assert passed(nexus, before_listed) == [[]]


def test_the_bot_cannot_drive_itself_even_through_an_echo(nexus):
    nexus.start()
    issue = nexus.thread(nexus.control)
    answer = nexus.ask(issue, f"{BOT} do it again", f'tool: comment {{"body": "{BOT} and again"}}')
    assert f"{BOT} do it again" in answer
    nexus.world.comment(issue, nexus.world.account("echo[bot]", "Bot"), answer)
    for _ in range(3):
        nexus.world.comment(issue, nexus.operator, answer, via_app="echo")

    (said,) = passed(nexus, issue)
    assert len(nexus.prompts()) == 1
    assert 1 <= sum("App `echo`" in reply for reply in said) <= 2  # once, unless the hour just turned


def test_a_title_instructs_unless_someone_else_renamed_it(nexus):
    nexus.start()
    with nexus.world.lock:
        own = nexus.world.open_issue(nexus.app, nexus.operator, f"{BOT} {CANARY}")
        renamed = nexus.world.open_issue(nexus.control, nexus.operator, "mine", "the body")
        nexus.world.retitle(renamed, nexus.colleague, CANARY)
        summoned = nexus.world.open_issue(nexus.app, nexus.operator, "for people", "the body")
        nexus.world.retitle(summoned, nexus.colleague, f"{BOT} go")
    nexus.answered(own)
    nexus.answered(renamed)

    assert CANARY in instructions(nexus.prompts("app-1")[0])
    (prompt,) = nexus.prompts("nexus-home-2")
    assert CANARY in prompt
    assert CANARY not in instructions(prompt)
    assert passed(nexus, summoned) == [[]]


def test_a_pull_requests_description_counts_only_with_a_mention(nexus):
    nexus.control.git.commit("refs/heads/main", {"README.md": "x"}, "Initial commit")
    nexus.start()
    assert_untouched(nexus, nexus.pull(nexus.control, nexus.operator))
    with nexus.world.lock:
        pull = nexus.pull(author=nexus.operator)
        pull.body = f"{BOT} {CANARY}"
    assert_runs(nexus, pull)


def test_another_login_repins_and_cancels_what_the_old_one_queued(nexus):
    nexus.start()
    issue = nexus.thread(nexus.control)
    running, waiting = nexus.say(issue, "hold: it"), nexus.say(issue, "old and waiting")
    nexus.holding("it")
    nexus.wait(lambda: nexus.marks(waiting))
    earlier = nexus.world.comment(issue, nexus.colleague, "said before taking over")
    nexus.config["github"]["user_login"] = "COLLEAGUE"
    nexus.restart()

    former = nexus.say(issue, "no longer the operator")
    nexus.answered(nexus.world.comment(issue, nexus.colleague, CANARY))
    assert [reply.split("\n")[0] for reply in nexus.replies(issue)] == [f"did: {CANARY}"]
    assert [nexus.marks(post) for post in (running, waiting, earlier, former)] == [["eyes"], ["eyes"], [], []]
    assert len(nexus.events("cancel")) == 2


def test_someone_elses_rename_neither_starts_nor_silences_an_issue(nexus):
    nexus.start()
    world = nexus.world
    with world.lock:
        skipped = world.open_issue(nexus.app, nexus.operator, "/skip", f"{BOT} {CANARY}")
        refused = world.open_issue(nexus.app, nexus.operator, "A title", f"{BOT} {CANARY}")
        world.react(refused, nexus.colleague, "eyes")
        only_a_title = world.open_issue(nexus.app, nexus.operator, f"{BOT} {CANARY}")
        world.retitle(only_a_title, nexus.colleague, "Renamed")
    passed(nexus, skipped, refused)
    refused.reactions.clear()
    for issue in (skipped, refused):
        world.retitle(issue, nexus.colleague, "Renamed")

    assert_explained_once(nexus, {refused: "👀", only_a_title: "`colleague` changed that"})
    assert_untouched(nexus, skipped)
