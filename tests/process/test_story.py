"""A team's day, through the real process and real Claude Code. docs/using.md quotes it."""

import re
from contextlib import ExitStack

import pytest

from nexus import texts
from nexus.sim.model import Model, Use
from support.harness import MODEL_KEY, REPORT, ROOT, bash, write

REQUEST = "Fix the login timeout in app, and plot last month's sign-ups."
STEERING = "@plot-signups: use a log scale"
WAIT = "touch ~/holding-{0}; until [ -e ~/released-{0} ]; do sleep 0.05; done"


def nexus_tool(tool, **arguments):
    return Use(f"mcp__nexus__{tool}", arguments)


def wrap_up(summary):
    text = REPORT.format(title="Report", summary=summary)
    return [bash(write("report.md", text)), nexus_tool("wrap_up", path="report.md"), summary]


SCRIPTS = {
    "coordinator": {
        REQUEST: [
            nexus_tool("spawn_worker", name="fix-login", brief="The login timeout.", project="app"),
            nexus_tool("spawn_worker", name="plot-signups", brief="The plot of sign-ups."),
            "I have started a worker for each.",
        ]
    },
    "fix-login": {
        REQUEST: [
            nexus_tool("ask", question="How long should a session last?", options=["8 hours", "30 days"]),
            "Sessions now end after five minutes.",
        ],
        "2": [
            bash(WAIT.format("fix")),
            bash("echo 30 > days.txt && git add days.txt && git commit -qm 'Keep sessions for 30 days'"),
            nexus_tool("open_pull_request", title="Keep sessions for 30 days", body="As chosen."),
            *wrap_up("Sessions now last 30 days."),
        ],
    },
    "plot-signups": {
        REQUEST: [bash(WAIT.format("plot")), texts.SILENT],
        "log scale": [
            bash("echo '<svg>log</svg>' > signups.svg"),
            nexus_tool("upload", path="signups.svg"),
            bash(WAIT.format("report")),
            *wrap_up("Sign-ups doubled each week."),
        ],
    },
}


class Cast(Model):
    """Each worker has a script of its own."""

    def answer(self, request):
        return self.parts[re.search(rb"You are ([\w-]+), a nexus worker", request.body)[1].decode()].answer(
            request
        )


@pytest.fixture
def cast(nexus):
    with ExitStack() as stack:
        cast = stack.enter_context(Cast(MODEL_KEY))
        cast.parts = {name: stack.enter_context(Model(MODEL_KEY, SCRIPTS[name])) for name in SCRIPTS}
        nexus.use_claude(cast)
        yield cast
        nexus.stop()


def test_the_story(nexus, cast):
    overview = nexus.start().overview
    nexus.shows(waiting=[], flying=[], finished=[])

    request = nexus.say(overview, REQUEST)
    nexus.answered(request)
    login, plot = nexus.tracking("fix-login"), nexus.tracking("plot-signups")
    release_plot = nexus.holding("plot")
    nexus.told(login, "Sessions now end")
    nexus.shows(waiting=["fix-login"], flying=["plot-signups"], finished=[])
    assert "How long should a session last?" in nexus.board("Waiting for you")

    choice = nexus.say(login, "2")
    release_fix = nexus.holding("fix")
    nexus.shows(waiting=[], flying=["fix-login", "plot-signups"], finished=[])

    steering = nexus.say(overview, STEERING)
    nexus.wait(lambda: nexus.events("steer"))
    release_plot()
    release_report = nexus.holding("report")

    nexus.kill()
    release_fix()
    nexus.start().answered(choice)
    nexus.shows(waiting=[], flying=["plot-signups"], finished=["fix-login"])
    release_report()
    nexus.answered(steering)
    nexus.shows(waiting=[], flying=[], finished=["fix-login", "plot-signups"])

    (pull,) = nexus.pulls()
    assert nexus.url(pull) in nexus.board("Recently finished")
    assert nexus.board("Recently finished").count("[report](") == 2
    assert nexus.board("Spend") == f"${nexus.status()['today']['usd']:.2f} today (UTC)."
    assert nexus.board("Health") == "No problems."
    stored = nexus.control.git.git("ls-tree", "-r", "--name-only", "main").split()
    assert sorted(path.rpartition("-")[2] for path in stored) == ["report.md", "report.md", "signups.svg"]
    assert len(nexus.control.git.git("rev-list", "main").split()) == 3

    # One comment for the hand-out, one for the question and one for each result.
    assert list(nexus.control.threads.values()) == [overview, login, plot]
    (started,), (question, fixed), (plotted,) = map(nexus.replies, (overview, login, plot))
    assert nexus.replies(pull) == []
    assert plotted.startswith("Sign-ups doubled each week.")
    assert all(nexus.marks(post) == ["eyes", "rocket"] for post in (request, choice, steering))

    guide = (ROOT / "docs" / "using.md").read_text()
    for text in (REQUEST, started, question, STEERING, fixed):
        shown = re.sub(r"http\S+|`[0-9a-f]{7}`", "…", text.partition("<!--")[0])
        assert all(line in guide for line in shown.splitlines()), shown
