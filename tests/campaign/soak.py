"""Many directives through one daemon process, to see whether anything grows or slows.

Ten threads last throughout. Ten more, each with a clone, are closed and replaced now and then.
GitHub's clock moves on five minutes with each round, so tokens expire and days pass.
"""

import os
import re
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from nexus.cli.render import table
from support.harness import Harness

ROUND = 20
ROUNDS_PER_THREAD = 10
STRETCHES = 10


def vitals(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
    return {
        "cpu": sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"),
        "memory_mb": round(int(re.search(r"VmRSS:\s+(\d+)", status)[1]) / 1024, 1),
        "descriptors": len(list(Path(f"/proc/{pid}/fd").iterdir())),
        "threads": int(re.search(r"Threads:\s+(\d+)", status)[1]),
    }


def soak(nexus, directives):
    """Yields the figures for each tenth of the run."""
    nexus.config["github"]["poll_seconds"] = 0.2
    nexus.config["agents"]["puppet"]["argv"] = ["tail", "-n1"]
    nexus.github.hourly_quota = 10**9
    pid = nexus.start().daemon.pid
    lasting, passing = [nexus.thread(nexus.control) for _ in range(ROUND // 2)], []
    stretch, done = directives // STRETCHES // ROUND * ROUND, 0
    for _ in range(STRETCHES):
        began, before = time.monotonic(), vitals(pid)
        for _ in range(stretch // ROUND):
            if done // ROUND % ROUNDS_PER_THREAD == 0:
                for thread in passing:
                    nexus.world.close(thread)
                passing = [nexus.thread() for _ in range(ROUND // 2)]
            asked = [nexus.say(thread, f"directive {done}") for thread in lasting + passing]
            for comment in asked:
                nexus.answered(comment)
                before_it, reply = comment.thread.children[-2:]
                assert (before_it, reply.body.split("\n")[0]) == (comment, f"directive {done}")
            done += ROUND
            nexus.world.clock_offset += 300
            nexus.github.log.clear()
        after = vitals(pid)
        yield {
            "directives": done,
            "wall_ms_each": round((time.monotonic() - began) / stretch * 1000, 1),
            "cpu_ms_each": round((after.pop("cpu") - before["cpu"]) / stretch * 1000, 1),
            **after,
            "workspaces": len(list(nexus.state.workers.glob("*/workspace"))),
        }


def flaws(rows):
    """Speed is held to the first tenth. What is held in memory may take the first half to level off."""
    first, middle, last = rows[0], rows[: len(rows) // 2], rows[-1]
    found = [key for key in ("wall_ms_each", "cpu_ms_each") if last[key] > first[key] * 1.2]
    slack = {"memory_mb": 3, "descriptors": 5, "threads": 5, "workspaces": ROUND // 2}
    return found + [key for key in slack if last[key] > max(row[key] for row in middle) + slack[key]]


@click.command()
@click.option("--directives", type=click.IntRange(ROUND * STRETCHES), default=10_000, show_default=True)
def main(directives):
    """Run the soak. Exits 1 if the daemon grew or slowed."""
    with (
        TemporaryDirectory(prefix="nexus-soak-") as folder,
        Harness(Path(folder)) as nexus,
        click.progressbar(soak(nexus, directives), STRETCHES, "Soaking", file=sys.stderr) as bar,
    ):
        rows = list(bar)
        found = flaws(rows) + ["actor crashes"] * bool(nexus.events("crashed"))
    click.echo(table(rows, list(rows[0])))
    sys.exit(f"These grew: {', '.join(found)}" if found else 0)


if __name__ == "__main__":
    main(prog_name="scripts/soak")
