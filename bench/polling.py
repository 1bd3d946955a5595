"""The scenarios that nexus and the baselines all run."""

import random
import socket
import time
from dataclasses import dataclass

from bench.figures import Figure, Scale, percentile
from bench.stage import NEXUS, Stage, staged
from nexus.sim import webhooks
from nexus.sim.limits import SECONDARY, Conditions
from nexus.sim.world import Post, Repo

_IN_USE = 5
_SAMPLES = 80
_GAP_SECONDS = 3.5, 6.5  # some four times the rate that GitHub's 500 writes an hour could keep up
_GOLDEN = (5**0.5 - 1) / 2
_SECRET = "the benchmark's webhook secret"


@dataclass(frozen=True)
class PickUp:
    name: str
    repos: int
    is_quiet: bool = False
    by_webhook: bool = False
    is_noisy: bool = False  # others write too, and a quarter of the hour's quota is gone
    fetch_seconds: float = 0.01
    is_compared: bool = False  # a plain loop treats the other cases like these
    p50: float | None = None
    p95: float | None = None


PICK_UPS = (
    PickUp("in use", _IN_USE, is_compared=True, p50=0.8, p95=1.3),
    PickUp("in use among 100", 100, p50=0.8, p95=1.3),
    PickUp("by webhook among 100", 100, is_quiet=True, by_webhook=True, p95=0.4),
    PickUp("quiet among 100", 100, is_quiet=True, is_compared=True, p95=6),
    PickUp("quiet among 100, others writing", 100, is_quiet=True, is_noisy=True),
    PickUp("quiet among 100, slow GraphQL", 100, is_quiet=True, fetch_seconds=0.045),
    PickUp("quiet among 1,000", 1000, is_quiet=True, is_compared=True, p95=60),
)


def pick_up(scale: Scale, contender: str, case: PickUp) -> list[Figure]:
    """From a comment's creation to its 👀, both at the stand-in."""
    if contender != NEXUS and not (case is PICK_UPS[0] if scale.quick else case.is_compared):
        return []
    repos = max(scale.of(case.repos), _IN_USE + 7 * case.is_quiet)
    with staged(repos, Conditions(fetch_seconds=case.fetch_seconds)) as stage:
        port = _open_webhook(stage) if case.by_webhook else None
        stage.begin(contender)
        in_use = _use_some(stage, contender)
        if case.is_noisy:
            assert stage.control.installation
            stage.github.use_up(stage.control.installation, 1250)
        comments: list[Post] = []
        for number in range(4 if scale.quick else _SAMPLES):
            for _ in range(3):
                time.sleep(random.uniform(*_GAP_SECONDS) / (30 if scale.quick else 3))
                if case.is_noisy:
                    stage.world.comment(
                        stage.thread(random.choice(stage.repos)), stage.colleague, "Looks good."
                    )
            time.sleep((number * _GOLDEN - time.monotonic()) % 1)  # evenly over the second between two polls
            comments.append(stage.say(stage.threads[_choose(stage, case, in_use, comments)]))
            if port:
                body = webhooks.comment_payload(stage.github.bodies, comments[-1])
                time.sleep(stage.conditions.round_trip / 2)
                assert webhooks.deliver(port, body, webhooks.headers_for(body, _SECRET))[0] == 202
        stage.wait(lambda: all(comment.id in stage.acknowledged for comment in comments), 600)
        seconds = [stage.acknowledged[comment.id] - comment.born for comment in comments]
    return [
        Figure(f"Pick-up, {case.name}: p50 (s)", contender, percentile(seconds, 0.5), case.p50),
        Figure(
            f"Pick-up, {case.name}: p95 (s)", contender, percentile(seconds, 0.95), case.p95, samples=seconds
        ),
        *stage.use_of_limits(),
    ]


def idle(scale: Scale, contender: str, repos: int) -> list[Figure]:
    """With five repos in use, and the rates scaled to an hour."""
    if contender != NEXUS and (repos > 100 or scale.quick):
        return []
    is_target = repos == 100
    with staged(scale.of(repos)) as stage:
        stage.config["limits"]["idle_seconds"] = 1
        stage.begin(contender)
        _use_some(stage, contender)
        time.sleep(3 if scale.quick else 70)  # until that has left the limits' last minute
        stage.conditions.peaks.clear()
        began, cpu, spent = time.monotonic(), stage.cpu_seconds(), stage.github.spent.copy()
        time.sleep(5 if scale.quick else scale.idle_minutes * 60)
        seconds, cpu, spent = time.monotonic() - began, stage.cpu_seconds() - cpu, stage.github.spent - spent
        shares = [
            used / SECONDARY[name][0]
            for name, used in stage.conditions.peaks.items()
            if name in SECONDARY and "minute" in name
        ]
        values = {
            "REST quota an hour": (spent["core"] * 3600 / seconds, 200 if is_target else 2500),
            "GraphQL points an hour": (spent["graphql"] * 3600 / seconds, 2500),
            "fullest limit a minute (%)": (100 * max(shares), 50),
            "CPU (% of a core)": (100 * cpu / seconds, 1 if is_target else None),
            "memory (MB)": (stage.megabytes(), 80 if is_target else None),
        }
    return [Figure(f"Idle, {repos:,} repos: {name}", contender, *pair) for name, pair in values.items()]


def throughput(scale: Scale, contender: str) -> list[Figure]:
    """Flat out on 100 repos. A baseline gets the number of threads that suits it best."""
    rates = []
    for threads in (10,) if contender == NEXUS or scale.quick else (10, 40):
        with staged(scale.of(100)) as stage:
            stage.lift_limits()
            stage.config["github"]["poll_seconds"] = 0
            stage.begin(contender, interval=0, threads=threads)
            stage.wait(lambda: stage.counts["unchanged polls"] > scale.of(2000))
            polls, cpu = stage.counts["unchanged polls"], stage.cpu_seconds()
            time.sleep(scale.of(10))
            rates.append((stage.counts["unchanged polls"] - polls) / (stage.cpu_seconds() - cpu))
    return [Figure("Conditional polls a CPU-second", contender, max(rates), None, 2000, True)]


def _use_some(stage: Stage, contender: str) -> list[Repo]:
    in_use = stage.repos[:_IN_USE]
    if contender == NEXUS:
        comments = [stage.say(stage.threads[repo]) for repo in in_use]
        stage.wait(lambda: all(len(comment.reactions) == 2 for comment in comments), 300)
    return in_use


def _choose(stage: Stage, case: PickUp, in_use: list[Repo], earlier: list[Post]) -> Repo:
    if not case.is_quiet:
        return random.choice([stage.control, *in_use])
    # nexus takes the last five that it has seen used for being in use.
    lately = [*in_use, *(comment.repo for comment in earlier)][-len(stage.repos) // 2 :]
    return random.choice([repo for repo in stage.repos if repo not in lately])


def _open_webhook(stage: Stage) -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port: int = free.getsockname()[1]
    stage.config["github"]["webhook_port"], stage.env["GITHUB_WEBHOOK_SECRET"] = port, _SECRET
    return port
