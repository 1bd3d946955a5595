"""One run of one child."""

from collections.abc import Callable

import anyio

from nexus.supervision.spec import Actor, ChildSpec


class Incarnation:
    def __init__(self, spec: ChildSpec) -> None:
        self.actor: Actor | None = None
        self.error: BaseException | None = None
        self._spec = spec
        self._was_ready = False
        self._ready_or_done = anyio.Event()
        self._done = anyio.Event()
        # Shielded, because cancelling a task group stops its tasks in no useful order.
        self._scope = anyio.CancelScope(shield=True)

    async def host(self, on_exit: Callable[[], None]) -> None:
        """Run the actor. `on_exit` is called if it was ready and then ended unasked."""
        with self._scope:
            try:
                self.actor = self._spec.build()
                await self.actor.run(self._ready)
            except anyio.get_cancelled_exc_class() as cancellation:
                if self._scope.cancel_called:
                    raise
                self.error = cancellation  # not ours, so it is a failure like any other
            except Exception as error:
                self.error = error
        self._done.set()
        self._ready_or_done.set()
        if self._was_ready and not self._scope.cancel_called:
            on_exit()

    async def started(self) -> bool:
        await self._ready_or_done.wait()
        return self._was_ready

    async def stop(self) -> bool:
        """Cancel the actor, and say whether it ended in time. A task cannot be killed."""
        self._scope.cancel()
        with anyio.move_on_after(self._spec.stop_seconds):
            await self._done.wait()
        return self._done.is_set()

    def _ready(self) -> None:
        self._was_ready = True
        self._ready_or_done.set()
