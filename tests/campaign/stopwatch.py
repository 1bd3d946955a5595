"""Time how long each kind of stop takes to end a full house of agents that ignore SIGTERM."""

import random
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from support.harness import STUBBORN, Harness, descendants, is_alive

WORKERS, ROUNDS, ROUND_TRIP_SECONDS = 8, 10, 0.05


def distant(request, serve):
    time.sleep(ROUND_TRIP_SECONDS)
    return serve()


def time_stops(way):
    with TemporaryDirectory(prefix="nexus-stop-") as folder, Harness(Path(folder)) as nexus:
        del nexus.config["github"]["poll_seconds"]
        nexus.github.faults.append(distant)
        pid = nexus.start().daemon.pid
        for lap in range(ROUNDS):
            nexus.world.clock_offset += 3600  # or the rounds would use up the hour's quota
            threads, processes = [nexus.thread() for _ in range(WORKERS)], []
            for number, thread in enumerate(threads):
                others = set(descendants(pid))
                nexus.say(thread, STUBBORN.format(f"{lap}-{number}"))
                nexus.holding(f"{lap}-{number}")
                processes.append(descendants(pid, but=others))
            doomed = processes[0] if way == "/stop" else set().union(*processes)

            time.sleep(random.random())  # anywhere between two polls
            began = time.monotonic()
            nexus.cli("stop") if way == "nexus stop" else nexus.say(threads[0], way)
            nexus.wait(lambda doomed=doomed: not any(map(is_alive, doomed)))
            yield time.monotonic() - began
            nexus.cli("stop")
            nexus.cli("resume")


def report():
    for way in ("/stop", "/stop all", "nexus stop"):
        seconds = list(time_stops(way))
        yield f"{way}: median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s"
