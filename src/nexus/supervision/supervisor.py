"""The supervisor: one loop owns all state, and takes exits and commands from its mailbox."""

import math
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import anyio
from anyio.abc import TaskGroup
from msgspec import Struct

from nexus.supervision import rules
from nexus.supervision.backoff import backoff
from nexus.supervision.incarnation import Incarnation
from nexus.supervision.spec import (
    AutoStop,
    Budget,
    ChildSpec,
    Context,
    Flags,
    GaveUp,
    Observer,
    Ready,
    Report,
    Restart,
    StartFailed,
    SupervisionError,
    check_specs,
)

State = Literal["starting", "running", "restarting", "stopped"]
_Job = Callable[[], Awaitable[None]]


class Node(Struct, frozen=True):
    """A snapshot of one place in the live tree."""

    name: str
    state: State
    restarts: int = 0
    last_cause: str | None = None
    strategy: str | None = None
    children: tuple["Node", ...] = ()

    def descendants(self) -> Iterator["Node"]:
        for child in self.children:
            yield child
            yield from child.descendants()


@dataclass(eq=False)
class _Child:
    spec: ChildSpec
    state: State = "stopped"
    live: Incarnation | None = None
    restarts: int = 0
    cause: str | None = None
    due: float = math.inf
    window: list[int] = field(default_factory=list)

    @property
    def supervisor(self) -> "Supervisor | None":
        actor = self.live.actor if self.live else None
        return actor if isinstance(actor, Supervisor) else None


class Supervisor:
    """Starts, watches, restarts and stops its children. It is an actor itself, and runs once."""

    def __init__(self, name: str, flags: Flags, specs: Sequence[ChildSpec], observer: Observer) -> None:
        check_specs(flags, specs)
        if flags.dynamic and specs:
            raise SupervisionError("a dynamic supervisor begins empty")
        self.name = name
        self._flags = flags
        self._observer = observer
        self._children = {spec.name: _Child(spec) for spec in specs}
        self._window: list[int] = []
        self._mailbox: deque[_Job] = deque()
        self._mail = anyio.Event()
        self._callers: set[anyio.Event] = set()
        self._ending = False
        self._tasks: TaskGroup

    async def run(self, ready: Ready) -> None:
        """Serve until cancelled, then stop the children. Raises `StartFailed` or `GaveUp`."""
        failure: Exception | None = None
        async with anyio.create_task_group() as self._tasks:
            try:
                for child in self._children.values():
                    await self._start_or_raise(child)
                ready()
                while not self._ending:
                    await self._step()
            except (StartFailed, GaveUp) as error:
                failure = error  # raised below, so that the task group does not wrap it
            finally:
                with anyio.CancelScope(shield=True):
                    await self._shut_down()
        if failure:
            raise failure

    def __contains__(self, name: str) -> bool:
        return name in self._children

    def snapshot(self) -> Node:
        kind = "dynamic" if self._flags.dynamic else self._flags.strategy.value
        nodes = []
        for name, child in self._children.items():
            below = child.supervisor.snapshot() if child.supervisor else Node(name, child.state)
            nodes.append(Node(name, child.state, child.restarts, child.cause, below.strategy, below.children))
        return Node(self.name, "running", strategy=kind, children=tuple(nodes))

    def supervisors(self) -> Iterator["Supervisor"]:
        """This supervisor and every live one below it."""
        yield self
        for child in self._children.values():
            if child.supervisor:
                yield from child.supervisor.supervisors()

    # Commands. None of them spends the restart budget.

    async def start_child(self, spec: ChildSpec) -> None:
        async def start() -> None:
            check_specs(self._flags, [spec])
            if taken := self._children.get(spec.name):
                raise SupervisionError(f"{spec.name} is already {'started' if taken.live else 'present'}")
            if self._flags.max_children is not None and len(self._children) >= self._flags.max_children:
                raise SupervisionError(f"{self.name} has its most children")
            child = self._children[spec.name] = _Child(spec)
            try:
                await self._start_or_raise(child)
            except StartFailed:
                del self._children[spec.name]
                raise

        await self._call(start)

    async def terminate_child(self, name: str) -> None:
        async def terminate() -> None:
            child = self._child(name)
            await self._stop(child)
            self._retire(child)

        await self._call(terminate)

    async def restart_child(self, name: str) -> None:
        """Start a stopped child again."""
        await self._call(lambda: self._start_or_raise(self._stopped_child(name)))

    async def delete_child(self, name: str) -> None:
        async def delete() -> None:
            del self._children[self._stopped_child(name).spec.name]

        await self._call(delete)

    async def respawn(self, name: str, cause: str) -> None:
        """Stop and start a child now, together with the siblings that the strategy ties to it."""

        async def respawn() -> None:
            await self._schedule_restart(self._child(name), cause, delay=0)
            await self._start_due()

        await self._call(respawn)

    async def _call(self, command: _Job) -> None:
        """Run `command` in the supervisor's loop, so that cancelling the caller cannot leave it half done."""
        answered = anyio.Event()
        refusal: SupervisionError | None = SupervisionError(f"{self.name} has stopped")

        async def job() -> None:
            nonlocal refusal
            try:
                await command()
                refusal = None
            except SupervisionError as error:
                refusal = error
            self._callers.remove(answered)
            answered.set()

        if not self._ending:
            self._callers.add(answered)
            self._post(job)
            await answered.wait()
        if refusal:
            raise refusal

    def _child(self, name: str) -> _Child:
        if name not in self._children:
            raise SupervisionError(f"{self.name} has no child {name}")
        return self._children[name]

    def _stopped_child(self, name: str) -> _Child:
        child = self._child(name)
        if child.state != "stopped":
            raise SupervisionError(f"{name} is {child.state}")
        return child

    # The loop.

    def _post(self, job: _Job) -> None:
        self._mailbox.append(job)
        self._mail.set()

    async def _step(self) -> None:
        if not self._mailbox:
            self._mail = anyio.Event()
            next_due = min((child.due for child in self._children.values()), default=math.inf)
            with anyio.CancelScope(deadline=next_due):
                await self._mail.wait()
        if self._mailbox:
            await self._mailbox.popleft()()
        if not self._ending:
            await self._start_due()

    async def _start(self, child: _Child) -> Incarnation | None:
        """Start `child`; return its incarnation if that ended before it was ready."""
        live = child.live = Incarnation(child.spec)
        child.state, child.due = "starting", math.inf
        on_exit = partial(self._post, partial(self._on_exit, child, live))
        self._tasks.start_soon(live.host, on_exit, name=child.spec.name)
        if await live.started():
            child.state = "running"
            return None
        child.state = "stopped"
        return live

    async def _start_or_raise(self, child: _Child) -> None:
        if failed := await self._start(child):
            child.live = None
            cause = rules.describe(failed.error)
            raise StartFailed(f"{child.spec.name} did not start: {cause}") from failed.error

    async def _start_due(self) -> None:
        for child in list(self._children.values()):
            if child.due > anyio.current_time():
                continue
            if failed := await self._start(child):
                await self._on_exit(child, failed, must_restart=True)
                return
            child.restarts += 1
            await self._report("respawned", child, child.cause or "")

    async def _on_exit(self, child: _Child, exited: Incarnation, must_restart: bool = False) -> None:
        if child.live is not exited:
            return  # it was stopped, and any error reported, while this waited in the mailbox
        child.live, child.state = None, "stopped"
        cause = rules.describe(exited.error)
        if rules.is_crash(exited.error):
            await self._report("crashed", child, cause, exited.error)
        if must_restart or rules.needs_restart(child.spec.restart, exited.error):
            await self._spend_restart(child, cause)
            return
        self._retire(child)
        await self._report("ended", child, cause)
        if child.spec.significant:
            others = any(c.spec.significant and c.state != "stopped" for c in self._children.values())
            self._ending = self._flags.auto_stop is AutoStop.ANY_SIGNIFICANT or not others

    async def _spend_restart(self, child: _Child, cause: str) -> None:
        flags = self._flags
        window = self._window if flags.budget is Budget.SHARED else child.window
        window[:] = rules.count_restart(window, anyio.current_time(), flags.period)
        if len(window) <= flags.intensity:
            await self._schedule_restart(child, cause, backoff(len(window) - 1, flags.delay, flags.max_delay))
            return
        self._retire(child)
        await self._report("gave_up", child, cause)
        if flags.budget is Budget.SHARED:
            raise GaveUp(f"{self.name} gave up on {child.spec.name}: {cause}")

    async def _schedule_restart(self, child: _Child, cause: str, delay: float) -> None:
        group = rules.restart_group(self._flags.strategy, list(self._children.values()), child)
        for member in reversed(group):
            await self._stop(member)
        due = anyio.current_time() + delay
        for member in group:
            if member is not child and member.spec.restart is Restart.TEMPORARY:
                self._retire(member)
                continue
            member.state, member.due = "restarting", due
            member.cause = cause if member is child else f"restarted with {child.spec.name}: {cause}"

    def _retire(self, child: _Child) -> None:
        if self._flags.dynamic or child.spec.restart is Restart.TEMPORARY:
            del self._children[child.spec.name]

    async def _stop(self, child: _Child) -> None:
        live = child.live
        in_time = live is None or await live.stop()
        child.live, child.state, child.due = None, "stopped", math.inf
        if not in_time:
            await self._report("straggler", child, f"still running after {child.spec.stop_seconds:g} s")
        elif live and rules.is_crash(live.error):
            await self._report("crashed", child, rules.describe(live.error), live.error)

    async def _shut_down(self) -> None:
        self._ending = True
        for caller in self._callers:
            caller.set()
        async with anyio.create_task_group() as stopping:
            for child in reversed(self._children.values()):
                if self._flags.dynamic:
                    stopping.start_soon(self._stop, child)
                else:
                    await self._stop(child)

    async def _report(
        self, context: Context, child: _Child, cause: str, error: BaseException | None = None
    ) -> None:
        await self._observer(Report(self.name, context, child.spec.name, cause, error))
