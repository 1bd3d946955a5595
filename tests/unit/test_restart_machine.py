"""A real supervisor on a virtual clock, against a plain model of OTP's restart policy."""

from collections import Counter
from contextlib import ExitStack
from functools import partial

import anyio
import trio.testing
from anyio.from_thread import start_blocking_portal
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from nexus.supervision import Budget, ChildSpec, Flags, GaveUp, Restart, Shutdown, Strategy, Supervisor

PERIOD = 5
SHAPES = [*((strategy, Budget.SHARED) for strategy in Strategy), (Strategy.ONE_FOR_ONE, Budget.PER_CHILD)]


class Child:
    def __init__(self, machine, name):
        self.machine, self.name = machine, name
        self.cue, self.error = anyio.Event(), None

    async def run(self, ready):
        self.machine.alive[self.name] = self
        self.machine.log.append(("start", self.name))
        ready()
        try:
            await self.cue.wait()
        finally:
            del self.machine.alive[self.name]
            if not self.cue.is_set():
                self.machine.log.append(("stop", self.name))
        if self.error:
            raise self.error


class RestartPolicy(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack, self.clock = ExitStack(), trio.testing.MockClock()
        self.portal = self.stack.enter_context(start_blocking_portal("trio", {"clock": self.clock}))
        self.alive, self.log, self.gave_up = {}, [], False

    def teardown(self):
        self.portal.call(self.portal.stop, True)
        self.stack.close()

    @initialize(
        kinds=st.lists(st.sampled_from(Restart), min_size=1, max_size=4),
        shape=st.sampled_from(SHAPES),
        intensity=st.integers(0, 3),
    )
    def start(self, kinds, shape, intensity):
        self.kinds = dict(zip("abcd", kinds, strict=False))
        self.flags = Flags(shape[0], intensity, PERIOD, shape[1], delay=0)
        self.running, self.restarts, self.now, self.should_give_up = set(self.kinds), [], 0, False
        self.expected = [("start", name) for name in self.kinds]

        async def ignore(report):
            pass

        async def supervise():
            specs = [ChildSpec(name, partial(Child, self, name), kind) for name, kind in self.kinds.items()]
            try:
                await Supervisor("top", self.flags, specs, ignore).run(lambda: None)
            except GaveUp:
                self.gave_up = True

        self.portal.start_task_soon(supervise)

    @rule(seconds=st.sampled_from([1, PERIOD - 1, PERIOD, PERIOD + 1]))
    def wait(self, seconds):
        self.now += seconds
        self.portal.call(self.clock.jump, seconds)

    @precondition(lambda self: self.running)
    @rule(data=st.data(), error=st.sampled_from([RuntimeError, RuntimeError, Shutdown, None]))
    def a_child_exits(self, data, error):
        name = data.draw(st.sampled_from(sorted(self.running)))
        self.alive[name].error = error and error()
        self.portal.call(self.alive[name].cue.set)

        self.running.remove(name)
        kind = self.kinds[name]
        if kind is Restart.TEMPORARY:
            del self.kinds[name]
        if kind is Restart.PERMANENT or (kind is Restart.TRANSIENT and error is RuntimeError):
            self.restart(name)

    def restart(self, name):
        flags, names = self.flags, list(self.kinds)
        self.restarts.append((self.now, name))
        lately = Counter(who for then, who in self.restarts if self.now - then <= PERIOD)
        if flags.budget is Budget.PER_CHILD and lately[name] > flags.intensity:
            return
        self.should_give_up = flags.budget is Budget.SHARED and lately.total() > flags.intensity
        if self.should_give_up or flags.strategy is Strategy.ONE_FOR_ALL:
            group = names
        else:
            group = names[names.index(name) :] if flags.strategy is Strategy.REST_FOR_ONE else [name]
        self.expected += [("stop", other) for other in reversed(group) if other in self.running]
        self.running -= set(group)
        for other in () if self.should_give_up else group:
            if self.kinds[other] is Restart.TEMPORARY:
                del self.kinds[other]
            else:
                self.expected.append(("start", other))
                self.running.add(other)

    @invariant()
    def it_did_what_the_model_did(self):
        self.portal.call(trio.testing.wait_all_tasks_blocked)
        assert (self.log, set(self.alive), self.gave_up) == (self.expected, self.running, self.should_give_up)


TestRestartPolicy = RestartPolicy.TestCase
TestRestartPolicy.settings = settings(max_examples=150, stateful_step_count=20)
