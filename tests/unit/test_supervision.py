"""OTP's supervisor semantics, one numbered statement a test, on a virtual clock."""

import asyncio
import math
from contextlib import asynccontextmanager
from functools import partial

import anyio
import pytest
import trio.testing

from nexus.supervision import (
    AutoStop,
    Budget,
    Channel,
    ChildSpec,
    Flags,
    GaveUp,
    Restart,
    Shutdown,
    StartFailed,
    Strategy,
    SupervisionError,
    Supervisor,
    backoff,
    load_tree,
)

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "trio", {"clock": trio.testing.MockClock(autojump_threshold=0)}


class Puppet:
    """A child that does as it is told, and writes `+a` on starting and `-a` on being stopped."""

    def __init__(self, stage, name, start_seconds=0, stop_seconds=0, stop_error=None):
        self.stage, self.name = stage, name
        self.start_seconds, self.stop_seconds, self.stop_error = start_seconds, stop_seconds, stop_error
        self.cue, self.error = anyio.Event(), None

    async def run(self, ready):
        await anyio.sleep(self.start_seconds)
        if self.stage.failing_starts.get(self.name, 0):
            self.stage.failing_starts[self.name] -= 1
            raise OSError("cannot start")
        self.stage.puppets[self.name] = self
        self.stage.log.append(f"+{self.name}")
        ready()
        try:
            await self.cue.wait()
        finally:
            if not self.cue.is_set():
                with anyio.CancelScope(shield=True):
                    await anyio.sleep(self.stop_seconds)
                self.stage.log.append(f"-{self.name}")
                self.error = self.stop_error
            if self.error:
                raise self.error


class Stage:
    def __init__(self):
        self.log, self.reports, self.puppets, self.failing_starts = [], [], {}, {}
        self.outcome = "running"

    def child(self, name, restart=Restart.PERMANENT, significant=False, **habits):
        return ChildSpec(name, partial(Puppet, self, name, **habits), restart, significant=significant)

    def supervisor(self, children, name="top", **flags):
        specs = [self.child(child) if isinstance(child, str) else child for child in children]
        return Supervisor(name, Flags(**{"intensity": 10, "delay": 0, **flags}), specs, self.observe)

    def nested(self, name, children, restart=Restart.PERMANENT, **flags):
        return ChildSpec(name, partial(self.supervisor, children, name, **flags), restart, math.inf)

    async def observe(self, report):
        self.reports.append(report)

    def reported(self, context):
        return [(report.child, report.cause) for report in self.reports if report.context == context]

    @asynccontextmanager
    async def running(self, children, **flags):
        supervisor, ready = self.supervisor(children, **flags), anyio.Event()

        async def run():
            try:
                self.outcome = await supervisor.run(ready.set)
            except GaveUp as error:
                self.outcome = error

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run)
            await ready.wait()
            self.start_log = self.take()
            yield supervisor
            tasks.cancel_scope.cancel()

    async def end(self, name, error=None):
        """Make a child exit, and return what followed."""
        self.puppets[name].error = error
        self.puppets[name].cue.set()
        await anyio.sleep(0.001)
        return self.take()

    async def crash(self, name):
        return await self.end(name, RuntimeError("boom"))

    def take(self):
        taken, self.log = " ".join(self.log), []
        return taken


@pytest.fixture
def stage():
    return Stage()


def states(supervisor):
    return {node.name: node.state for node in supervisor.snapshot().descendants()}


async def test_01_children_start_in_order_each_waiting_for_the_last(stage):
    async with stage.running([stage.child("a", start_seconds=9), stage.child("b", start_seconds=1), "c"]):
        assert stage.start_log == "+a +b +c"
        assert anyio.current_time() == 10


async def test_02_a_failed_first_start_unwinds_and_is_not_retried(stage):
    stage.failing_starts["c"] = 1
    with pytest.raises(StartFailed, match="c did not start: OSError"):
        await stage.supervisor("abcd").run(lambda: stage.log.append("ready"))
    assert stage.take() == "+a +b -b -a"


@pytest.mark.parametrize(
    ("children", "flags"),
    [
        ("aba", {}),
        ("a", {"intensity": -1}),
        ("a", {"period": 0}),
        ("a", {"dynamic": True}),
        ("", {"dynamic": True, "strategy": Strategy.ONE_FOR_ALL}),
        ([ChildSpec("a", object, stop_seconds=-1)], {}),
    ],
)
async def test_03_invalid_specs_are_refused_before_anything_runs(stage, children, flags):
    with pytest.raises(SupervisionError):
        stage.supervisor(children, **flags)


@pytest.mark.parametrize(
    ("restart", "error", "state"),
    [
        (Restart.PERMANENT, None, "running"),
        (Restart.PERMANENT, Shutdown(), "running"),
        (Restart.PERMANENT, ValueError(), "running"),
        (Restart.TRANSIENT, None, "stopped"),
        (Restart.TRANSIENT, Shutdown("why"), "stopped"),
        (Restart.TRANSIENT, ValueError(), "running"),
        (Restart.TEMPORARY, None, None),
        (Restart.TEMPORARY, Shutdown(), None),
        (Restart.TEMPORARY, ValueError(), None),
    ],
)
async def test_04_05_06_restart_type_by_exit_reason(stage, restart, error, state):
    async with stage.running([stage.child("a", restart)]) as supervisor:
        assert await stage.end("a", error) == ("+a" if state == "running" else "")
        assert states(supervisor).get("a") == state


async def test_06_a_temporary_bystander_is_dropped(stage):
    children = ["a", stage.child("b", Restart.TEMPORARY)]
    async with stage.running(children, strategy=Strategy.ONE_FOR_ALL) as supervisor:
        assert await stage.crash("a") == "-b +a"
        assert "b" not in supervisor


async def test_07_an_exit_without_restart_spares_siblings_and_budget(stage):
    children = ["a", stage.child("b", Restart.TRANSIENT), stage.child("c", Restart.TEMPORARY)]
    async with stage.running(children, strategy=Strategy.ONE_FOR_ALL, intensity=0):
        assert await stage.end("b") + await stage.crash("c") == ""
        assert stage.outcome == "running"


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        (Strategy.ONE_FOR_ONE, "+b"),
        (Strategy.ONE_FOR_ALL, "-d -c -a +a +b +c +d"),
        (Strategy.REST_FOR_ONE, "-d -c +b +c +d"),
    ],
)
async def test_08_09_10_strategies(stage, strategy, expected):
    async with stage.running("abcd", strategy=strategy):
        assert await stage.crash("b") == expected


async def test_11_a_group_restart_revives_finished_and_stopped_children(stage):
    children = ["a", stage.child("b", Restart.TRANSIENT), "c"]
    async with stage.running(children, strategy=Strategy.ONE_FOR_ALL) as supervisor:
        await stage.end("b")
        await supervisor.terminate_child("c")
        assert await stage.crash("a") == "-c +a +b +c"


async def test_12_the_budget_is_shared_and_a_group_restart_counts_once(stage):
    async with stage.running("abc", strategy=Strategy.ONE_FOR_ALL, intensity=2):
        await stage.crash("a")
        await stage.crash("b")
        assert stage.outcome == "running"
        await stage.crash("c")
        assert isinstance(stage.outcome, GaveUp)


@pytest.mark.parametrize("intensity", [0, 1, 3])
async def test_13_it_gives_up_when_restarts_exceed_the_intensity(stage, intensity):
    assert (Flags().intensity, Flags().period) == (1, 5)
    async with stage.running("a", intensity=intensity):
        assert [await stage.crash("a") for _ in range(intensity + 1)] == ["+a"] * intensity + [""]
        assert isinstance(stage.outcome, GaveUp)


@pytest.mark.parametrize(("second_crash_at", "gives_up"), [(5.9, True), (6.0, False)])
async def test_14_the_window_is_whole_seconds_with_its_edge(stage, second_crash_at, gives_up):
    async with stage.running("a", intensity=1, period=5):
        await anyio.sleep_until(0.1)
        await stage.crash("a")
        await anyio.sleep_until(second_crash_at)
        await stage.crash("a")
        assert isinstance(stage.outcome, GaveUp) is gives_up


@pytest.mark.parametrize(("failed_starts", "gives_up"), [(2, False), (3, True)])
async def test_15_a_failed_restart_is_tried_and_counted_again(stage, failed_starts, gives_up):
    async with stage.running("a", intensity=3):
        stage.failing_starts["a"] = failed_starts
        assert await stage.crash("a") == ("" if gives_up else "+a")
        assert isinstance(stage.outcome, GaveUp) is gives_up


async def test_15_commands_are_served_between_tries(stage):
    async with stage.running("a", intensity=10**9) as supervisor:
        stage.failing_starts["a"] = 10**9
        stage.puppets["a"].cue.set()
        while len(stage.reported("crashed")) < 3:
            await anyio.lowlevel.checkpoint()
        await supervisor.terminate_child("a")
        assert states(supervisor) == {"a": "stopped"}


async def test_15_a_failed_group_restart_keeps_the_start_order(stage):
    async with stage.running("abc", strategy=Strategy.REST_FOR_ONE):
        stage.failing_starts["b"] = 1
        assert await stage.crash("a") == "-c -b +a +b +c"


@pytest.mark.parametrize(
    ("restart", "expected"), [(Restart.PERMANENT, "-b +a +b"), (Restart.TRANSIENT, "-b")]
)
async def test_16_giving_up_is_a_shutdown_to_the_parent(stage, restart, expected):
    async with stage.running([stage.nested("sub", "ab", restart, intensity=0)]):
        assert await stage.crash("a") == expected
        assert stage.reported("gave_up") == [("a", "RuntimeError: boom")]


async def test_17_a_restarted_supervisor_has_a_new_budget_and_only_declared_children(stage):
    async with stage.running([stage.nested("sub", "a", intensity=1)]) as top:
        await list(top.supervisors())[1].start_child(stage.child("extra"))
        assert await stage.crash("a") == "+extra +a"
        assert await stage.crash("a") == "-extra +a"
        assert await stage.crash("a") == "+a"
        assert [(node.name, node.restarts) for node in top.snapshot().descendants()] == [("sub", 1), ("a", 1)]


async def test_18_children_stop_in_reverse_and_none_restarts_meanwhile(stage):
    children = ["a", stage.child("b", stop_seconds=1), stage.child("c", stop_seconds=3)]

    async def crash_during_shutdown():
        await anyio.sleep(2)
        stage.puppets["a"].cue.set()

    async with anyio.create_task_group() as tasks, stage.running(children):
        tasks.start_soon(crash_during_shutdown)
    assert stage.take() == "-c -b"
    assert anyio.current_time() == 4


async def test_19_stragglers_and_errors_are_reported_and_shutdown_goes_on(stage):
    children = ["a", stage.child("b", stop_error=OSError("flush")), stage.child("c", stop_seconds=60)]
    async with stage.running(children):
        pass
    assert stage.take() == "-b -a -c"
    assert stage.reported("straggler") == [("c", "still running after 5 s")]
    assert stage.reported("crashed") == [("b", "OSError: flush")]


async def test_19_a_supervisor_gets_unlimited_time_to_stop(stage):
    actors = {name: partial(Puppet, stage, name, stop_seconds=4) for name in "abc"}
    tree = load_tree('root.children = ["a", "sub"]\nsub.children = ["b", "c"]', actors, stage.observe)
    with anyio.move_on_after(1):
        await tree.run(lambda: None)
    assert stage.take() == "+a +b +c -c -b -a"
    assert stage.reports == []


async def test_20_dynamic_children_restart_as_given_and_stop_together(stage):
    async with stage.running("", dynamic=True, max_children=2) as supervisor:
        assert states(supervisor) == {}
        await supervisor.start_child(stage.child("a", stop_seconds=3))
        await supervisor.start_child(stage.child("b", stop_seconds=3))
        with pytest.raises(SupervisionError, match="most children"):
            await supervisor.start_child(stage.child("c"))
        assert await stage.crash("a") == "+a +b +a"
        began = anyio.current_time()
    assert sorted(stage.log) == ["-a", "-b"]
    assert anyio.current_time() - began == pytest.approx(3)


async def test_21_a_failed_start_child_keeps_nothing_and_costs_nothing(stage):
    async with stage.running("ab", intensity=0) as supervisor:
        stage.failing_starts["c"] = 1
        with pytest.raises(StartFailed):
            await supervisor.start_child(stage.child("c"))
        await supervisor.terminate_child("b")
        with pytest.raises(SupervisionError, match="already started"):
            await supervisor.start_child(stage.child("a"))
        with pytest.raises(SupervisionError, match="already present"):
            await supervisor.start_child(stage.child("b"))
        assert states(supervisor) == {"a": "running", "b": "stopped"}
        assert stage.outcome == "running"


async def test_22_manual_commands(stage):
    async with stage.running("a", intensity=0) as supervisor:
        for command in (supervisor.restart_child, supervisor.delete_child):
            with pytest.raises(SupervisionError, match="a is running"):
                await command("a")
        await supervisor.terminate_child("a")
        await anyio.sleep(60)
        assert stage.take() == "-a"
        await supervisor.restart_child("a")
        await supervisor.terminate_child("a")
        await supervisor.delete_child("a")
        assert (stage.take(), states(supervisor), stage.outcome) == ("+a -a", {}, "running")


@pytest.mark.parametrize(
    ("auto_stop", "exits"), [(AutoStop.ANY_SIGNIFICANT, "b"), (AutoStop.ALL_SIGNIFICANT, "bc")]
)
async def test_23_significant_children_end_the_supervisor(stage, auto_stop, exits):
    children = ["a", *(stage.child(name, Restart.TRANSIENT, significant=True) for name in "bc")]
    async with stage.running(children, auto_stop=auto_stop):
        assert await stage.crash("b") == "+b"
        for name in exits:
            assert stage.outcome == "running"
            last = await stage.end(name)
        assert stage.outcome is None
        assert last.endswith("-a")


async def test_23_a_permanent_child_cannot_be_significant(stage):
    with pytest.raises(SupervisionError, match="cannot be permanent"):
        stage.supervisor([stage.child("a", significant=True)], auto_stop=AutoStop.ANY_SIGNIFICANT)


async def test_restart_delays_grow_while_siblings_run(stage):
    async with stage.running("ab", delay=10, max_delay=30, period=1000) as supervisor:
        for least in (10, 20, 30, 30):
            await stage.crash("a")
            await anyio.sleep(least - 0.01)
            assert states(supervisor) == {"a": "restarting", "b": "running"}
            await anyio.sleep(least / 2 + 0.01)
            assert stage.take() == "+a"


def test_delays_are_jittered_and_survive_any_count():
    delays = {backoff(10**6, 1, 8) for _ in range(50)}
    assert len(delays) > 1
    assert all(8 <= delay <= 12 for delay in delays)


async def test_every_respawn_is_reported_with_its_cause(stage):
    async with stage.running("ab", strategy=Strategy.REST_FOR_ONE, intensity=1) as supervisor:
        await stage.end("a", ExceptionGroup("tasks", [KeyError("k")]))
        await supervisor.respawn("b", "asked")
        assert stage.outcome == "running"
    assert stage.reported("respawned") == [
        ("a", "KeyError: 'k'"),
        ("b", "restarted with a: KeyError: 'k'"),
        ("b", "asked"),
    ]


async def test_a_child_with_its_own_budget_fails_alone(stage):
    async with stage.running("", dynamic=True, budget=Budget.PER_CHILD, intensity=1) as supervisor:
        for name in "ab":
            await supervisor.start_child(stage.child(name))
            await stage.crash(name)
        await stage.crash("a")
        assert (states(supervisor), stage.outcome) == ({"b": "running"}, "running")


async def test_a_stopped_supervisor_refuses_commands(stage):
    async with stage.running("a") as supervisor:
        pass
    with pytest.raises(SupervisionError, match="has stopped"):
        await supervisor.respawn("a", "late")


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_stray_cancellation_is_a_crash(stage, anyio_backend):
    async with stage.running([stage.child("a", Restart.TRANSIENT)]):
        await stage.end("a", asyncio.CancelledError("stray"))
        while not stage.reported("respawned"):
            await anyio.lowlevel.checkpoint()
    assert stage.reported("respawned") == [("a", "CancelledError: stray")]


@pytest.mark.parametrize(
    ("declaration", "complaint"),
    [
        ('root.children = ["a", "ghost"]', "ghost is neither"),
        ('root.children = ["a", "root"]', "root is listed twice"),
        ("root.dynamic = true", "not in the tree: a"),
        ('root.children = ["a"]\nroot.stratgy = "one_for_all"', "stratgy"),
        ('root.children = ["sub"]\nsub.children = ["a"]\nsub.period = 0', "period"),
        ("[root", "cannot be read"),
    ],
)
async def test_a_faulty_tree_is_refused(stage, declaration, complaint):
    with pytest.raises(SupervisionError, match=complaint):
        load_tree(declaration, {"a": object}, stage.observe)


async def test_a_channel_is_bounded_ordered_and_outlives_its_receiver():
    with Channel[int](2) as channel:
        with anyio.move_on_after(1):
            await channel.receive()
        assert [channel.offer(number) for number in range(3)] == [True, True, False]
        with anyio.move_on_after(1) as waiting:
            await channel.send(9)
        assert waiting.cancelled_caught
        assert await channel.drain() == [0, 1]
