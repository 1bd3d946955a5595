"""Many repos: the quiet ones share a query, and are asked by themselves only once they have changed."""

import json

import pytest

from nexus.sim.limits import Conditions
from nexus.sim.server import Reply
from support.harness import BOT, Failing, Gate

pytestmark = pytest.mark.long


@pytest.fixture
def team(nexus):
    nexus.config["github"] |= {"repos": ["team/*"], "pace": True}
    return [
        nexus.world.create_repo(f"team/repo-{number}", {"README.md": "x"} if number < 2 else None)
        for number in range(12)
    ]


def glances(nexus):
    return [request for request, _ in nexus.requests("POST", "/graphql") if b"Glance" in request.body]


def asked_alone(nexus):
    return {request.path.split("/")[3] for request, _ in nexus.requests("GET", "^/repos/team/")}


def test_a_comment_a_review_and_an_issue_in_quiet_repos_are_found_and_no_other_repo_is_asked(nexus, team):
    thread, pull = nexus.thread(team[0]), nexus.pull(team[1])
    thread.updated_at = pull.updated_at = thread.created_at - 100
    nexus.start()
    assert (len(glances(nexus)), asked_alone(nexus)) == (1, set())
    posts = [
        nexus.say(thread, "/help"),
        nexus.world.review(pull, nexus.operator, f"{BOT}\n/help"),
        nexus.world.open_issue(team[2], nexus.operator, "Help", f"{BOT}\n/help"),
    ]
    for post in posts:
        nexus.answered(post)
    assert asked_alone(nexus) == {"repo-0", "repo-1", "repo-2"}
    nexus.wait(lambda: team[0].node_id.encode() not in glances(nexus)[-1].body)  # it is in use now


def test_a_restart_reads_only_the_quiet_repos_that_changed_meanwhile(nexus, team):
    nexus.start().stop()
    nexus.world.comment(nexus.thread(team[3]), nexus.colleague, "noise")
    nexus.world.clock_offset += 600
    nexus.start().stop()
    assert asked_alone(nexus) == {"repo-3"}

    nexus.github.log.clear()
    asked = nexus.say(nexus.thread(team[4]), "/help")
    nexus.world.clock_offset += 600
    nexus.start().answered(asked)
    assert asked_alone(nexus) == {"repo-4"}


def test_a_change_that_graphql_shows_before_the_lists_do_is_found(nexus, team):
    nexus.start()
    for path in ("/repo-0/issues$", "/repo-0/issues/comments$"):
        nexus.github.faults.append(Failing("GET", path, Reply.of([]), times=2))
    assert "/status" in nexus.ask(nexus.thread(team[0]), "/help")


def test_while_the_shared_query_fails_each_repo_is_asked_by_itself(nexus, team):
    nexus.github.faults.append(lambda request, serve: Reply(502) if b"Glance" in request.body else serve())
    nexus.start()
    assert len(asked_alone(nexus)) == 12
    assert "/status" in nexus.ask(nexus.thread(team[0]), "/help")
    first, second, *_ = (request.json()["variables"]["ids"] for request in glances(nexus))
    assert (len(first), len(second)) == (12, 6)


def test_a_quiet_repo_that_leaves_its_wildcard_is_dropped_without_an_alert(nexus, team):
    nexus.start()
    team[5].installation = None
    nexus.wait(lambda: nexus.events("unwatch", repo="team/repo-5"))
    assert "/status" in nexus.ask(nexus.thread(team[0]), "/help")
    assert nexus.alerts() == ""


def test_the_operators_text_goes_ahead_of_other_peoples_changes_that_wait_for_quota(nexus, team):
    nexus.world.clock_offset = -nexus.world.now() % 3600 + 60
    nexus.start().stop()
    nexus.github.use_up(team[0].installation, 4600)
    for repo in team[2:]:
        nexus.world.comment(nexus.thread(repo), nexus.colleague, "noise")
    nexus.launch()
    nexus.wait(lambda: "is slowed" in nexus.alerts())
    assert "still to be read" in nexus.cli("status").stdout
    posts = (
        nexus.say(nexus.thread(team[0]), "/help"),
        nexus.world.review(nexus.pull(team[1]), nexus.operator, f"{BOT}\n/help"),
    )
    nexus.world.comment(nexus.thread(team[0]), nexus.colleague, "newer noise")
    for post in posts:
        nexus.answered(post)
    assert nexus.status()["unpolled"] > 0


def test_many_names_of_one_owner_are_looked_up_in_one_listing(nexus, team):
    nexus.config["github"]["repos"] = [repo.full_name for repo in team[:11]] + ["team/missing"]
    nexus.world.rename_repo(team[0], "renamed")
    nexus.start()
    assert len(nexus.status()["repos"]) == 12
    assert "team/renamed" in nexus.status()["repos"]
    assert asked_alone(nexus) == {"repo-0", "missing"}
    assert nexus.status()["problems"] == [
        "team/missing in github.repos: it does not exist, or the App is not installed there"
    ]


def test_noise_on_a_low_quota_slows_its_repo_and_leaves_the_answer_its_share(nexus):
    nexus.config["github"]["pace"] = True
    nexus.world.clock_offset = -nexus.world.now() % 3600 + 60
    nexus.github.hourly_quota = 100
    noisy = nexus.thread()
    nexus.start()

    def is_slowed():
        nexus.world.comment(noisy, nexus.colleague, "noise")
        return "is slowed" in nexus.alerts()

    nexus.wait(is_slowed)
    assert "hello" in nexus.ask(nexus.thread(nexus.control), "hello")
    assert nexus.github.spent["core"] <= 60


def test_a_backlog_is_read_once_however_often_its_repo_is_looked_at_again(nexus):
    nexus.start().stop()
    thread = nexus.thread()
    for _ in range(500):
        nexus.world.clock_offset += 0.05
        nexus.world.comment(thread, nexus.colleague, "noise")
    nexus.world.clock_offset += 10
    nexus.start()

    def pages():
        return [
            request for request, _ in nexus.requests("GET", "/issues/comments$") if "since" in request.query
        ]

    walked = len(pages())
    nexus.wait(lambda: len(nexus.requests("GET", "/app/issues/comments$")) >= walked + 3)
    assert 5 <= walked == len(pages())


def test_three_hundred_repos_are_polled_within_half_of_each_limit(nexus):
    repos = [nexus.world.create_repo(f"team/repo-{number}") for number in range(300)]
    nexus.config["github"] |= {"repos": ["team/*"], "pace": True, "poll_seconds": 0}
    nexus.github.faults.append(conditions := Conditions())
    nexus.start()
    assert "/status" in nexus.ask(nexus.thread(repos[-1]), "/help")
    assert conditions.refusals == 0
    assert nexus.github.spent["core"] < 50
    assert max(len(request.json()["variables"]["ids"]) for request in glances(nexus)) == 50


def test_one_forbidden_repo_spoils_the_shared_query_for_no_other(nexus, team):
    def forbid(request, serve):
        reply = serve()
        if b"Glance" not in request.body:
            return reply
        nodes = [None, *json.loads(reply.body)["data"]["nodes"][1:]]
        return Reply.of({"data": {"nodes": nodes}, "errors": [{"type": "FORBIDDEN", "message": "No"}]})

    nexus.github.faults.append(forbid)
    nexus.start()
    assert asked_alone(nexus) == {"repo-0"}


def test_a_comment_that_is_newer_than_the_issue_list_does_not_overtake_its_review(nexus):
    pull, other = nexus.pull(), nexus.thread()
    pull.updated_at -= 1000
    nexus.start().github.faults.append(reading := Gate("GET", "/app/issues/comments$"))
    nexus.world.comment(other, nexus.colleague, "noise")
    nexus.wait(reading.reached.is_set)
    review = nexus.world.review(pull, nexus.operator, f"{BOT}\nFIRST")
    nexus.world.clock_offset += 2
    comment = nexus.say(pull, "SECOND")
    nexus.github.faults.append(next_look := Gate("GET", "/app/issues$"))
    reading.opened.set()
    nexus.answered(comment)
    next_look.opened.set()
    nexus.answered(review)
    assert "FIRST" in nexus.replies(pull)[0]


def test_a_stop_does_not_wait_for_a_long_read(nexus):
    pull, thread = nexus.pull(), nexus.thread()
    nexus.start().say(thread, "hold: it")
    nexus.holding("it")
    nexus.github.faults.append(reading := Gate("GET", "/reviews$"))
    nexus.world.comment(pull, nexus.colleague, "noise")
    nexus.wait(reading.reached.is_set)
    before = len(nexus.requests("GET", "/nexus-home/issues$"))
    nexus.wait(
        lambda: len(nexus.requests("GET", "/nexus-home/issues$")) > before + 2
    )  # its comments are read
    stop = nexus.say(thread, "/stop")
    nexus.wait(lambda: "rocket" in nexus.marks(stop), 12)  # before that request times out
    reading.opened.set()
