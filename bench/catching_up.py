"""A backlog of comments, from the first poll to the last admission."""

import random
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass

from bench.figures import Figure, Scale
from bench.stage import NEXUS, Stage, staged
from nexus.sim.server import Reply, Request

_REPOS = 10
_WORDS = "the a of build test fails because when should could merge branch line value cache looks good to me"


@dataclass
class _Cost:
    cpu_seconds: float
    seconds: float
    megabytes: float  # at the peak
    limits: list[Figure]


def catch_up(scale: Scale, contender: str) -> list[Figure]:
    comments, own = scale.of(scale.of(100_000)), scale.of(100)
    large = _catch_up(contender, comments, own, runs=scale.of(5))
    small = _catch_up(contender, comments // 10, own)
    reading, growth = _catch_up(contender, comments, own=_REPOS), large.megabytes - small.megabytes
    name = "Catch-up, `pace: false`"
    return [
        Figure(
            f"{name}: comments a CPU-second", contender, comments / large.cpu_seconds, None, 100_000, True
        ),
        Figure(f"{name}: the same with 10 admissions", contender, comments / reading.cpu_seconds),
        Figure(f"{name}: peak memory (MB)", contender, large.megabytes),
        Figure(f"{name}: more than for 10,000 comments (MB)", contender, growth, 10),
    ]


def paced_catch_up(scale: Scale) -> list[Figure]:
    comments = scale.of(scale.of(100_000))
    cost = _catch_up(NEXUS, comments, scale.of(100), is_paced=True)
    return [
        Figure("Catch-up, defaults: comments a CPU-second", NEXUS, comments / cost.cpu_seconds),
        Figure("Catch-up, defaults: time (s)", NEXUS, cost.seconds),
        *cost.limits,
    ]


def _catch_up(contender: str, comments: int, own: int, is_paced: bool = False, runs: int = 1) -> _Cost:
    """The median run."""
    with staged(_REPOS) as stage:
        if not is_paced:
            stage.lift_limits()
        stage.world.clock_offset = -comments / 10 - 200
        since, before = stage.world.now(), stage.folder / "before"
        stage.start().stop()
        shutil.copytree(stage.state.root, before)
        _fill(stage, comments, own)
        stage.world.clock_offset = 0
        if is_paced:
            return _measure(stage, contender, since, own)
        # The stand-in makes these pages too slowly to keep its round trips, so the first run is a rehearsal.
        stage.github.faults.insert(0, _Pages())
        costs = []
        for _ in range(1 + runs):
            costs.append(_measure(stage, contender, since, own))
            shutil.rmtree(stage.state.root)
            shutil.copytree(before, stage.state.root)
            _take_back_the_answers(stage)
        return sorted(costs[1:], key=lambda cost: cost.cpu_seconds)[runs // 2]


def _measure(stage: Stage, contender: str, since: int, own: int) -> _Cost:
    """A baseline has admitted a comment once it has vetted it."""
    stage.counts.clear()
    start: list[tuple[float, float]] = []
    stage.on_poll = lambda: start or start.append((stage.cpu_seconds(), time.monotonic()))
    stage.enter(
        contender, interval=1, since=since, threads=11, raw=contender == "githubkit"
    )  # which is its quicker way
    stage.wait(
        lambda: (len(stage.events("directive")) if contender == NEXUS else stage.counts["queries"]) >= own,
        900,
    )
    cost = _Cost(
        stage.cpu_seconds() - start[0][0],
        time.monotonic() - start[0][1],
        stage.megabytes("VmHWM"),
        stage.use_of_limits(),
    )
    stage.stop()
    return cost


class _Pages:
    """Keeps each page of comments as it was first made."""

    def __init__(self) -> None:
        self._made: dict[str, Reply | None] = {}

    def __call__(self, request: Request, serve: Callable[[], Reply | None]) -> Reply | None:
        if (
            request.method != "GET"
            or not request.path.endswith("/comments")
            or "if-none-match" in request.headers
        ):
            return serve()
        made = self._made[request.target] = self._made.get(request.target) or serve()
        return made and Reply(made.status, made.body, {**made.headers, "Date": ""})


def _fill(stage: Stage, comments: int, own: int) -> None:
    """One comment a second in each repo, on a hundred threads. The last in each is the operator's."""
    chance, words = random.Random(1), _WORDS.split()
    threads = [[stage.thread(repo) for _ in range(100)] for repo in stage.repos]
    last = range(comments - _REPOS, comments)
    operators = {*last, *chance.sample(range(last.start), own - _REPOS)}
    stage.world.clock_offset += 10
    for number in range(comments):
        stage.world.clock_offset += 0.1
        thread = chance.choice(threads[number % _REPOS])
        if number in operators:
            stage.say(thread)
        else:
            stage.world.comment(
                thread, stage.colleague, " ".join(chance.choices(words, k=chance.randint(5, 120)))
            )


def _take_back_the_answers(stage: Stage) -> None:
    for post in list(stage.world.nodes.values()):
        post.reactions.clear()
        if post.author is stage.world.bot and post is not post.thread:  # the overview issue stays
            stage.world.delete(post)
            post.thread.updated_at = max(each.updated_at for each in post.thread.children)
