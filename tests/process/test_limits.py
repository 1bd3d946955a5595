"""GitHub's rate limits, outages and refusals."""

import re
import sqlite3
import time
from contextlib import closing

import pytest

from nexus import texts
from nexus.sim.server import Reply
from support.harness import COMMIT, PUBLISH, Failing, Gate, matches, tool

pytestmark = pytest.mark.long

SECONDARY = {"message": "You have exceeded a secondary rate limit."}
CONTENT = {"message": "You have exceeded a secondary rate limit and are blocked from content creation."}


def is_graphql(request):
    return request.path == "/graphql"


def is_rest(request):
    return request.path.startswith("/repos") and ".git/" not in request.path


def is_write(request):
    return is_rest(request) and request.method != "GET"


def is_any(request):
    return is_rest(request) or is_graphql(request)


class Limit:
    """Begins with the first request that it covers."""

    def __init__(self, covers, status, body, by_reset, seconds=4):
        self.covers, self.status, self.body, self.by_reset, self.seconds = (
            covers,
            status,
            body,
            by_reset,
            seconds,
        )
        self.until, self.refused, self.others = None, 0, 0

    def __call__(self, request, serve):
        if self.covers(request):
            self.until = self.until or int(time.time()) + self.seconds
        if not self.until or time.time() >= self.until:
            return serve()
        if not self.covers(request):
            self.others += 1
            return serve()
        self.refused += 1
        reply = Reply.of(self.body, self.status)
        if self.by_reset:
            reply.headers |= {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(self.until)}
        else:
            reply.headers["Retry-After"] = str(self.until - int(time.time()))
        return reply


FORMS = {
    "REST 403": ("REST", is_rest, 403, {"message": "API rate limit exceeded"}, True),
    "secondary 429": ("secondary", is_any, 429, SECONDARY, False),
    "GraphQL 200": ("GraphQL", is_graphql, 200, {"errors": [{"type": "RATE_LIMITED"}]}, True),
    "content 403": ("content", is_write, 403, CONTENT, False),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_limit_holds_back_what_it_covers_with_one_alert_while_workers_carry_on(nexus, form):
    name, *how = FORMS[form]
    nexus.start()
    working = nexus.say(nexus.thread(), "hold: it")
    release = nexus.holding("it")
    nexus.wait(lambda: nexus.marks(working))
    nexus.github.faults.append(limit := Limit(*how))
    asked = nexus.say(nexus.thread(nexus.control), "hello")

    (shown,) = nexus.wait(lambda: nexus.status()["rate_limits"])
    assert shown["limit"] == name
    assert re.search(
        rf"{name} rate limit for installation \d+: waiting until .* UTC", nexus.cli("status").stdout
    )
    release()
    nexus.answered(working)
    nexus.answered(asked)
    assert limit.refused <= 4  # those already on their way
    assert (limit.others > 10) is (name in ("GraphQL", "content"))
    assert len(nexus.alerts().splitlines()) == 1
    assert (nexus.status()["problems"], nexus.status()["rate_limits"]) == ([], [])


def test_a_limit_outlasts_a_kill_and_holds_back_no_other_installation(nexus):
    theirs = nexus.world.create_repo("org/app")
    nexus.config["github"]["repos"] = ["org/app"]
    nexus.start()
    nexus.github.faults.append(
        limit := Limit(lambda r: r.path.startswith("/repos/org/app/iss"), 429, {}, False, 600)
    )
    nexus.wait(lambda: nexus.events("start") and nexus.status()["rate_limits"])
    assert "hello" in nexus.ask(nexus.thread(nexus.control), "hello")
    nexus.kill()
    nexus.github.log.clear()
    nexus.launch()
    assert "again" in nexus.ask(nexus.thread(nexus.control), "again")
    assert [shown["installation"] for shown in nexus.status()["rate_limits"]] == [theirs.installation.id]
    assert (limit.refused, nexus.requests("GET", "^/repos/org/app(/issues)?$")) == (1, [])


def test_the_last_request_of_a_quota_is_the_last_one_sent(nexus):
    nexus.world.clock_offset = 3600 + 60 - nexus.world.now() % 3600
    nexus.start()
    nexus.github.hourly_quota = min(
        int(reply.headers.get("X-RateLimit-Remaining", 5000)) for _, reply in nexus.github.log
    )
    nexus.github.hourly_quota = 5000 - nexus.github.hourly_quota + 1
    nexus.thread(nexus.control)
    (shown,) = nexus.wait(lambda: nexus.status()["rate_limits"])
    assert shown["limit"] == "REST"
    assert sum(reply.status == 403 for _, reply in nexus.github.log) <= 1  # the other repo's poll


def test_writes_are_paced_under_githubs_content_limit_across_a_restart(nexus):
    nexus.config["github"]["pace"] = True
    nexus.start().say(nexus.thread(), "hold: it", tool("progress", text="busy"))
    release = nexus.holding("it")
    asked = [nexus.say(nexus.thread(nexus.control), "/help") for _ in range(30)]
    nexus.wait(lambda: any("paced: waiting until" in problem for problem in nexus.status()["problems"]))
    release()
    nexus.wait(lambda: nexus.events("write-refused", cause=texts.NO_ROOM_FOR_PROGRESS))
    nexus.wait(nexus.is_settled)
    nexus.restart()
    nexus.wait(lambda: nexus.status()["problems"])
    assert len(nexus.requests("POST", "^/repos/") + nexus.requests("PATCH", "")) == 70 - 1  # and the pin
    nexus.stop()
    nexus.world.clock_offset += 65
    nexus.start()
    for comment in asked:
        nexus.answered(comment)


def test_an_outage_of_everything_is_one_alert(nexus):
    nexus.config["github"]["repos"] += [nexus.world.create_repo(f"Operator/r{n}").full_name for n in range(3)]
    nexus.start()
    nexus.github.faults.append(outage := Failing("GET", "", 503, times=25))
    asked = nexus.say(nexus.thread(), "hello")
    nexus.wait(lambda: outage.times == 0)
    nexus.answered(asked)
    assert [line.partition("] ")[2] for line in nexus.alerts().splitlines()] == [
        "WARN github an outage: GitHub answered 503"
    ]


def test_a_connection_that_hangs_is_given_up_and_the_write_lands_once(nexus):
    nexus.start()
    nexus.github.faults.append(hang := Gate("POST", r"/issues/1/comments$", after=True))
    asked = nexus.say(nexus.thread(), "hello")
    nexus.wait(hang.reached.is_set)
    assert "other" in nexus.ask(nexus.thread(), "other")
    nexus.answered(asked)
    hang.opened.set()
    assert len(nexus.replies(asked.thread)) == 1


def test_an_installation_suspended_mid_turn_loses_nothing(nexus):
    nexus.start()
    asked = nexus.say(nexus.thread(), "hold: it", COMMIT, PUBLISH)
    release = nexus.holding("it")
    nexus.world.clock_offset += 10  # the token is no longer new
    nexus.app.installation.suspended = True
    release()
    nexus.wait(lambda: nexus.events("tool") and len(nexus.requests("POST", "access_tokens")) > 4)
    nexus.app.installation.suspended = False
    nexus.answered(asked)
    assert (len(nexus.pulls()), nexus.events("write-refused")) == (1, [])
    assert nexus.alerts().count("suspended") == 1


def test_a_repo_whose_name_is_taken_over_still_gets_its_own_answer(nexus):
    nexus.config["github"]["repos"] = ["Operator/*"]  # so that it stays watched under its new name
    nexus.start()
    asked = nexus.say(nexus.thread(), "hold: it", COMMIT, PUBLISH)
    release = nexus.holding("it")
    with nexus.world.lock:
        nexus.world.rename_repo(nexus.app, "app-old")
        new = nexus.world.create_repo("Operator/app", {"new": "x"})
        other = nexus.say(nexus.thread(new), "sh: ls")
    release()
    nexus.answered(asked)
    nexus.answered(other)
    assert [reply.split("\n")[1] for reply in nexus.replies(other.thread)] == ["new"]
    assert (len(nexus.replies(asked.thread)), len(nexus.pulls()), nexus.pulls(new)) == (1, 1, [])


def test_a_backlog_is_read_whole_and_in_order_while_its_pages_shift(nexus):
    nexus.start().stop()
    issue, noisy, asked = nexus.thread(nexus.control), nexus.thread(nexus.control), []
    for number in range(330):
        nexus.world.clock_offset += 10
        nexus.world.comment(noisy, nexus.colleague, "noise")
        if number % 30 == 0:
            asked.append(nexus.say(issue, f"step-{number}"))

    def delete_the_newest(request, serve):
        reply = serve()
        if matches(request, "GET", "/issues/comments$") and "Link" in reply.headers:
            for post in noisy.children[-35:]:
                nexus.world.delete(post)
        return reply

    nexus.github.faults.append(delete_the_newest)
    nexus.start().answered(asked[-1])
    assert [prompt.split()[-1] for prompt in nexus.prompts()] == [comment.body for comment in asked]


@pytest.mark.parametrize("cause", ["archived", "was deleted", "needs issues=write"])
def test_a_lasting_refusal_is_reported_once_with_the_answer_and_blocks_nothing(nexus, cause):
    nexus.start()
    asked = nexus.say(nexus.thread(), "hold: it", "THE ANSWER")
    release = nexus.holding("it")
    if cause == "archived":
        nexus.app.archived = True
    elif cause == "was deleted":
        nexus.world.delete(asked.thread)
    else:
        refusal = Reply.of({"message": "Resource not accessible by integration"}, 403)
        refusal.headers["X-Accepted-GitHub-Permissions"] = "issues=write"
        nexus.github.faults.append(Failing("POST", "/app/issues/", refusal, times=99))
    release()
    nexus.wait(nexus.notices)
    assert "did:" in nexus.restart().ask(nexus.thread(nexus.control), "hello")
    (notice,) = nexus.notices()
    assert cause in notice
    assert "THE ANSWER" in notice


def test_reactions_that_are_forbidden_are_reported_once(nexus):
    nexus.github.faults.append(Failing("POST", "/reactions$", Reply.of({"message": "No"}, 403), times=99))
    issue = nexus.start().thread()
    for word in ("first", "second"):
        nexus.say(issue, word)
    nexus.wait(lambda: len(nexus.events("write-refused")) == 4 and nexus.notices())
    assert ["cannot add its reactions" in notice for notice in nexus.notices()] == [True]


@pytest.mark.parametrize("failing", ["one comment", "all comments, until they work again"])
def test_only_a_comment_that_keeps_failing_while_others_land_is_given_up(nexus, failing):
    pattern = r"/app/issues/1/comments$" if failing == "one comment" else "/comments$"
    nexus.github.faults.append(fault := Failing("POST", pattern, 500, times=10**6))
    nexus.start()
    asked = [nexus.say(nexus.thread(), "THE ANSWER") for _ in range(1 if failing == "one comment" else 4)]
    nexus.wait(lambda: len({request.path for request, _ in nexus.requests("POST", pattern)}) == len(asked))
    nexus.stop()
    with (
        closing(sqlite3.connect(nexus.state.database)) as store,
        store,
    ):  # as it is a quarter of an hour later
        store.execute("UPDATE outbox SET tries = 20, passed_over = ?", [4 * (failing == "one comment")])
    nexus.world.clock_offset += 900

    if failing == "one comment":
        nexus.start()
        while not nexus.notices():
            nexus.ask(nexus.thread(), "sh: sleep 0.5")
        assert re.search("while it took other writes.*THE ANSWER", nexus.notices()[0], re.S)
    else:
        fault.times = 2
        nexus.start()
        for comment in asked:
            nexus.answered(comment)


@pytest.mark.parametrize("meanwhile", ["built on", "merged"])
def test_a_push_whose_reply_is_lost_counts_as_landed_whatever_happens_next(nexus, meanwhile):
    def lose(request, serve):
        reply = serve()
        if matches(request, "POST", "receive-pack$" if meanwhile == "built on" else "/pulls$"):
            nexus.github.faults.clear()
            if meanwhile == "built on":
                nexus.app.git.commit("refs/heads/nexus/app-1", {"more": "x"}, "Built on it")
            else:
                nexus.world.close(nexus.pulls()[0])
                nexus.app.git.git("branch", "-D", "nexus/app-1")
            return None
        return reply

    nexus.github.faults.append(lose)
    assert "Pushed" in nexus.start().ask(nexus.thread(), COMMIT, PUBLISH)
    assert len(nexus.pulls()) == 1
    assert bool(nexus.app.git.tip("refs/heads/nexus/app-1")) is (meanwhile == "built on")


def test_a_long_answer_is_split_readably_and_what_is_cut_is_kept(nexus):
    issue = nexus.start().thread(nexus.control)
    nexus.ask(issue, "sh: printf '\\n```text\\n'; seq 20000; printf '```\\nThe end.'")
    parts = nexus.replies(issue)
    assert [number for part in parts for number in re.findall(r"(?m)^\d+$", part)] == list(
        map(str, range(1, 20001))
    )
    assert "\n```\n\n*Part 1 of 2.*" in parts[0]
    assert parts[1].startswith("```text\n")
    assert "The end.\n\n*Part 2 of 2.*" in parts[1]

    last = nexus.ask(issue, "sh: seq 100000")
    assert len(nexus.replies(issue)) == 6
    whole = nexus.state.root / re.search(r"The whole of it is `(.*?)`", last)[1]
    assert whole.read_text().split()[1:] == list(map(str, range(1, 100001)))
