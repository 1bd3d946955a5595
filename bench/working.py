"""The scenarios that only nexus has: prompts, workers, and starting up."""

import json
import os
import sqlite3
import time
from contextlib import closing
from datetime import datetime
from statistics import median

from bench.figures import Figure, Scale, percentile
from bench.stage import NEXUS, Stage, staged
from nexus import chain
from nexus.logs import timestamp
from nexus.sim.world import Post

_LINES_IN_A_LOG = 35_000  # about the 10 MB at which it rotates


def prompts(scale: Scale) -> list[Figure]:
    """From the `directive` event to the agent's reading its prompt."""

    def seconds_to_prompt(thread: Post) -> float:
        prompted_at: float = stage.ask(thread)["prompted_at"]
        return prompted_at - datetime.fromisoformat(stage.events("directive")[-1]["ts"]).timestamp()

    with staged(1) as stage:
        (repo,) = stage.repos
        files = {f"src/part{n // 50}/file{n}.py": f"value_{n} = {n}\n" * 200 for n in range(scale.of(3000))}
        repo.git.commit("refs/heads/main", files, "The project")
        stage.start().ask(stage.thread(repo))  # which warms the mirror
        threads = [stage.thread(repo) for _ in range(scale.of(10))]
        first, later = list(map(seconds_to_prompt, threads)), list(map(seconds_to_prompt, threads))
    return [
        Figure("Admission to prompt, new worker: worst (s)", NEXUS, max(first), 1),
        Figure("Admission to prompt, live agent: worst (ms)", NEXUS, 1000 * max(later), 50),
    ]


def workers(scale: Scale) -> list[Figure]:
    count = scale.of(50)
    with staged(1) as stage:
        stage.lift_limits()
        stage.config["limits"]["workers"] = count
        (repo,) = stage.repos
        repo.git.commit("refs/heads/main", {"README.md": "# it\n"}, "The project")
        before = stage.start().megabytes()
        for _ in range(count):
            stage.say(stage.thread(repo), ["sh", "touch ~/at-work; sleep 600"])
        stage.wait(lambda: len(list(stage.state.workers.glob("*/home/at-work"))) == count, 300)
        each = (stage.megabytes() - before) / count
        status = [stage.time_cli("status") for _ in range(scale.of(40))]
    return [
        Figure("Memory for each of 50 live workers (MB)", NEXUS, each, 1),
        Figure("`nexus status` with those: p95 (ms)", NEXUS, 1000 * percentile(status, 0.95), 100),
    ]


def start_up(scale: Scale) -> list[Figure]:
    with staged(5) as stage:
        stage.start().stop()
        lengthen_log(stage, scale.of(1_000_000))
        seconds = []
        for _ in range(scale.of(5)):
            began = time.monotonic()
            stage.start()
            seconds.append(time.monotonic() - began)
            stage.stop()
        stage.time_cli("audit", "verify")  # so the daemon took the log for its own
    return [Figure("Start to ready, 6 repos, a million audit lines: median (s)", NEXUS, median(seconds), 1.5)]


def lengthen_log(stage: Stage, lines: int) -> None:
    """As if a daemon that is now stopped had written that many more, over the last month."""
    log = stage.state.action_log
    last = json.loads(log.read_text().splitlines()[-1])
    seq, previous, now = last["seq"], last["hash"], time.time()
    for left in range(lines, 0, -_LINES_IN_A_LOG):
        with log.open("a") as stream:
            for age in range(left, max(0, left - _LINES_IN_A_LOG), -1):
                seq, at = seq + 1, now - 30 * 86_400 * age / lines
                details = f'"agent":"publisher","event":"write-done","write":{seq},"seq":{seq}'
                line, previous = chain.link(f'{{"ts":"{timestamp(at)}",{details}}}', previous)
                stream.write(f"{line}\n")
        if left > _LINES_IN_A_LOG:
            os.utime(log.rename(log.with_suffix(f".{seq:012}.jsonl")), (at, at))
    with closing(sqlite3.connect(stage.state.database)) as store, store:
        head = json.dumps({"seq": seq, "hash": previous})
        store.execute("UPDATE settings SET value = ? WHERE key = ?", (head, chain.HEAD))
        store.execute("UPDATE sqlite_sequence SET seq = ? WHERE name = 'events'", (seq,))
