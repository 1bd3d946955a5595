"""The team's tools, steering and the dashboard, for `features`."""

import random
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from bench.stage import Stage
from nexus.policy.reports import SECTIONS
from nexus.sim.world import Post


def teamwork(stage: Stage, inputs: Path, times: int) -> Iterator[tuple[str, float]]:
    world, repo, prose = stage.world, stage.repos[0], (inputs / "text.md").read_text()
    overview = next(thread for thread in stage.control.threads.values() if "nexus:overview" in thread.labels)
    words = prose[: 350 * times]

    def tool(name: str, thread: Post | None = None, **arguments: Any) -> float:
        return median(stage.timed(thread or stage.thread(repo), ["tool", name, arguments]) for _ in range(3))

    yield "`ask` with 350 characters", tool("ask", question=words, options=["yes", "no"])
    yield "`progress` with 350 characters", tool("progress", text=words)
    yield "`message` with 350 characters", tool("message", worker=f"{repo.name}-2", text=words)
    yield "`edit_thread` with 2 labels", tool("edit_thread", labels=[f"label {n}" for n in range(2 * times)])
    spawns = (["tool", "spawn_worker", {"name": f"part-{n}", "brief": words}] for n in range(3))
    yield "`spawn_worker` with 350 characters", median(stage.timed(overview, step) for step in spawns)
    yield "`list_workers`", tool("list_workers", overview)

    report = inputs / "report.md"
    report.write_text(
        "".join(f"## {name}\n{prose[: 300 if name == 'Summary' else 1500 * times]}\n\n" for name in SECTIONS)
    )
    hand_in = ["sh", f"cp {report} ."], ["tool", "wrap_up", {"path": report.name}]
    yield "`wrap_up` of 6 kB", median(stage.timed(stage.thread(repo), *hand_in) for _ in range(3))

    long = stage.thread(repo)
    for _ in range(10 * times):
        world.comment(long, stage.colleague, prose[:600])
        world.open_issue(repo, stage.colleague, "A falcon", prose[:600])
    yield "`read_thread` of 10 comments", tool("read_thread", number=long.number)
    yield "`search_threads` with 10 hits", tool("search_threads", query="falcon")
    world.check(repo, "main", "tests", "failure", log="a line of the log\n" * 60_000 * times)
    yield "`read_checks` with a log of 1 MB", tool("read_checks", ref="main")

    def until_prompted(text: str) -> float:
        thread = stage.thread(repo)
        asked = world.comment(thread, stage.operator, f"@{world.app_slug} {text}\n[]")
        turns = stage.state.worker(f"{repo.name}-{thread.number}") / "home" / "turns.jsonl"
        stage.wait(turns.exists)
        return time.monotonic() - stage.acknowledged[asked.id]

    image = b"\x89PNG\r\n\x1a\n" + random.Random(1).randbytes(2 * 10**6 * times)
    attached = (f"![a]({stage.github.storage.attach(repo, 'a.png', image)})" for _ in range(3))
    yield "An image of 2 MB, from 👀 to a new worker's prompt", median(map(until_prompted, attached))

    def until_listed() -> float:
        stage.timed(thread := stage.thread(repo), ["sh", "true"])
        stage.wait(lambda: f"/issues/{thread.number}) answered" in overview.body)
        return time.monotonic() - thread.children[-1].born

    yield "The dashboard, from an answer to its line", median(until_listed() for _ in range(3))
