"""nexus as a GitHub App: addresses, tokens, polling, and answers that go wrong."""

import json

import pytest

from nexus.sim.server import Reply, Server
from support.harness import BOT, COMMIT, PUBLISH, Failing, matches

pytestmark = pytest.mark.long


@pytest.mark.parametrize("nexus", [{}, {"enterprise": True}], ids=["github.com", "enterprise"], indirect=True)
def test_several_installations_each_use_their_own_token(nexus):
    theirs = nexus.world.create_repo("Some-Org/app", {"README.md": "x"})
    nexus.config["github"]["repos"].append("some-org/*")
    nexus.start()
    for repo in (nexus.app, theirs):
        assert "Pushed" in nexus.ask(nexus.thread(repo), COMMIT, PUBLISH)
    assert [worker["name"] for worker in nexus.status()["workers"]] == ["app-1", "some-org-app-1"]
    assert len(nexus.github.tokens) == 2
    assert {reply.status for _, reply in nexus.github.log} == {200, 201, 304}


def test_an_idle_poll_is_one_conditional_request(nexus):
    nexus.start()
    nexus.github.log.clear()

    def last_thirty():
        exchanges = nexus.github.log[-30:]
        return exchanges[29:] and {
            (asked.path.rpartition("/")[2], reply.status) for asked, reply in exchanges
        }

    # The opening of the overview issue is looked at again for a while.
    assert nexus.wait(lambda: last_thirty() == {("issues", 304)})


@pytest.mark.parametrize("inclusive", [True, False])
def test_comments_many_pages_back_are_found(nexus, inclusive):
    nexus.world.since_is_inclusive = inclusive
    nexus.start().stop()
    issue = nexus.thread()
    buried = [
        nexus.say(issue, "buried"),
        nexus.world.open_issue(nexus.app, nexus.operator, f"{BOT} buried too"),
    ]
    nexus.world.clock_offset += 600
    for _ in range(250):
        nexus.world.comment(nexus.thread(), nexus.colleague, "noise")
    nexus.start()
    for post in buried:
        nexus.answered(post)
    assert nexus.requests("GET", rf"^/repositories/{nexus.app.id}/issues/comments$")


def test_the_hundred_and_first_review_is_found(nexus):
    nexus.start()
    pull = nexus.pull()
    for _ in range(100):
        nexus.world.review(pull, nexus.colleague, "noise")
    nexus.ask(pull, "/help")
    nexus.answered(nexus.world.review(pull, nexus.operator, f"{BOT} found"))
    assert "found" in nexus.replies(pull)[-1]


def test_a_comment_that_reads_show_late_is_found(nexus):
    nexus.start()
    nexus.github.faults.append(Failing("GET", r"/app/issues/comments$", Reply.of([]), times=2))
    nexus.github.faults.append(Failing("POST", "/graphql", Reply.of({"data": {"nodes": [None]}}), times=2))
    assert "late" in nexus.ask(nexus.thread(), "late")


@pytest.mark.parametrize("how", ["expired", "revoked"])
def test_a_token_that_dies_mid_turn_is_replaced(nexus, how):
    nexus.start()
    asked = nexus.say(nexus.thread(), "hold: it", COMMIT, PUBLISH)
    release = nexus.holding("it")
    if how == "expired":
        nexus.world.clock_offset += 3601
    else:
        nexus.github.tokens.clear()
    release()
    nexus.answered(asked)
    assert len(nexus.pulls()) == 1


def test_tokens_are_renewed_before_they_expire(nexus):
    nexus.start()
    nexus.github.token_seconds = 12
    nexus.restart()
    nexus.wait(lambda: len(nexus.github.tokens) == 3)
    assert "did:" in nexus.ask(nexus.thread(), "hello")
    assert 401 not in {reply.status for _, reply in nexus.github.log}


@pytest.mark.parametrize("offset", [-45, -600, 600])
def test_a_wrong_clock_does_no_harm(nexus, offset):
    nexus.world.clock_offset = offset
    history = nexus.say(nexus.thread(), "history")
    nexus.start()
    assert "hello" in nexus.ask(history.thread, "hello")
    assert nexus.marks(history) == []


@pytest.mark.parametrize("reply", [502, None], ids=["502", "dropped"])
def test_a_write_whose_reply_is_lost_lands_once(nexus, reply):
    nexus.start()
    for path in (r"/issues/1/comments$", "/pulls$", "/reactions$"):
        nexus.github.faults.append(Failing("POST", path, reply, after=True))
    issue = nexus.thread()
    assert "Pushed" in nexus.ask(issue, COMMIT, PUBLISH)
    assert (len(nexus.replies(issue)), len(nexus.pulls())) == (1, 1)


def test_a_saved_answer_is_posted_after_an_outage_even_if_someone_copies_its_marker(nexus):
    nexus.start()
    nexus.github.faults.append(outage := Failing("POST", r"/issues/1/comments$", 503, times=99))
    asked = nexus.say(nexus.thread(), "hello")
    ((attempt, _),) = nexus.wait(lambda: nexus.requests("POST", r"/issues/1/comments$"))
    nexus.kill()
    nexus.world.comment(asked.thread, nexus.colleague, attempt.json()["body"])
    outage.times = 0
    nexus.start().answered(asked)
    assert (len(nexus.replies(asked.thread)), len(nexus.prompts())) == (1, 1)


def test_an_outage_is_a_wait_with_one_alert(nexus):
    faults = [
        Failing("GET", "/app$", None, 8),  # the transport tries each twice
        Failing("GET", "/info/refs", 503, 2),
        Failing("POST", "/graphql", 502),
    ]
    nexus.github.faults += [*faults, Failing("GET", r"/app/issues$", Reply(200, b"<html>a proxy</html>"))]
    nexus.start()
    assert "Pushed" in nexus.ask(nexus.thread(), COMMIT, PUBLISH)
    assert nexus.alerts().count("GitHub cannot be reached") == 1
    assert nexus.status()["problems"] == []


def test_a_refused_write_is_reported_in_the_control_repo_and_blocks_no_other(nexus):
    nexus.start()
    locked = nexus.thread()
    locked.locked = True
    asked = nexus.say(locked, "THE ANSWER")
    (notice,) = nexus.wait(nexus.notices)
    assert "issue is locked" in notice
    assert "THE ANSWER" in notice
    locked.locked = False
    nexus.ask(locked, "again")
    assert nexus.marks(asked) == ["eyes"]


def test_a_suspended_or_missing_installation_blocks_no_other(nexus):
    theirs = nexus.world.create_repo("org/app")
    theirs.installation.suspended = True
    nexus.config["github"]["repos"] = ["org/app", "nobody/*", nexus.app.full_name]
    nexus.start()
    assert "did:" in nexus.ask(nexus.thread(), "hello")
    problems = "\n".join(nexus.status()["problems"])
    assert "has been suspended" in problems
    assert "nobody/* in github.repos: it does not exist, or the App is not installed there" in problems


def test_a_renamed_repo_keeps_working(nexus):
    nexus.start()
    issue = nexus.thread()
    nexus.ask(issue, COMMIT)
    nexus.world.rename_repo(nexus.app, "renamed")
    assert "Pushed" in nexus.ask(issue, PUBLISH)


def test_the_token_does_not_follow_a_redirect_elsewhere(nexus):
    class Elsewhere(Server):
        def answer(self, request):
            return Reply.of([])

    with Elsewhere() as elsewhere:
        nexus.start()
        nexus.github.faults.append(
            Failing("GET", "/app/issues$", Reply(301, b"", {"Location": elsewhere.url}), 3)
        )
        nexus.wait(lambda: "not under github.api_url" in nexus.alerts())
        assert elsewhere.log == []


@pytest.mark.parametrize(
    "damage",
    [{"id": "text"}, {"created_at": "yesterday"}, {"body": "\ud800"}, {"user": 7}, {"issue_url": "x"}],
    ids=lambda damage: next(iter(damage)),
)
def test_an_unreadable_comment_is_set_aside_and_blocks_nothing(nexus, damage):
    def spoil(request, serve):
        reply = serve()
        if matches(request, "GET", "/comments$") and reply.status == 200:
            items = [item | damage if "SPOILT" in item["body"] else item for item in json.loads(reply.body)]
            reply.body = json.dumps(items).encode()
        return reply

    nexus.github.faults.append(spoil)
    nexus.start()
    issue = nexus.thread()
    spoilt = nexus.say(issue, "SPOILT")
    for word in ("behind", "further behind"):
        assert word in nexus.ask(issue, word)
    assert nexus.marks(spoilt) == []
    assert nexus.alerts().count("is set aside") == len(nexus.events("set-aside")) == 1


def test_an_unreadable_graphql_node_is_set_aside_and_explained(nexus):
    nexus.start()

    def spoil(request, serve):
        reply = serve()
        is_it = request.path == "/graphql" and b"SPOILT" in reply.body
        return Reply.of({"data": {"nodes": [{"id": 1}]}}) if is_it else reply

    nexus.github.faults.append(spoil)
    issue = nexus.thread()
    nexus.say(issue, "SPOILT")
    assert "behind" in nexus.ask(issue, "behind")
    assert "nexus could not read it" in nexus.replies(issue)[0]
    assert "is set aside" in nexus.alerts()


def test_an_unreadable_opening_post_does_not_block_the_operator(nexus):
    def spoil(request, serve):
        reply = serve()
        if request.path == "/graphql":
            reply.body = reply.body.replace(b"Its opening post.", rb"\ud800")
        return reply

    nexus.github.faults.append(spoil)
    nexus.start()
    assert "hello" in nexus.ask(nexus.thread(), "hello")
    assert "nexus could not read this" in nexus.prompts()[0]


def test_a_page_from_a_proxy_is_an_outage_wherever_it_appears(nexus):
    page = Reply(200, b"<html>maintenance</html>")
    nexus.github.faults.append(Failing("POST", "/access_tokens", page))
    nexus.start()
    for method, path in [("GET", "/Operator/app$"), ("POST", "/graphql"), ("POST", "/reactions")]:
        nexus.github.faults.append(Failing(method, path, page, times=2))
    assert "hello" in nexus.ask(nexus.thread(), "hello")
    assert nexus.events("write-refused") == []


def test_one_failing_pull_request_holds_up_no_other_thread_and_is_caught_up_later(nexus):
    nexus.start()
    nexus.github.faults.append(broken := Failing("GET", "/pulls/1/reviews", 502, times=10**6))
    review = nexus.world.review(nexus.pull(), nexus.operator, f"{BOT} held up")
    nexus.world.clock_offset += 600
    issue = nexus.thread()
    assert "hello" in nexus.ask(issue, "hello")
    assert nexus.status()["problems"] == ["part of Operator/app: GitHub answered 502"]
    broken.times = 0
    nexus.restart().answered(review)


def test_a_comment_that_github_always_fails_on_is_set_aside(nexus):
    def fail(request, serve):
        if spoilt.node_id.encode() in request.body:
            return Reply.of({"data": None, "errors": [{"message": "Something went wrong"}]})
        return serve()

    nexus.start()
    issue = nexus.thread()
    with nexus.world.lock:
        spoilt = nexus.say(issue, "SPOILT")
        nexus.github.faults.append(fail)
    assert "behind" in nexus.ask(issue, "behind")
    assert "nexus could not read it" in nexus.replies(issue)[0]
