"""Answers commands, gives every other directive to its thread's worker, and hands out the slots."""

from collections.abc import Callable
from functools import partial

from nexus import texts
from nexus.actors.wiring import SESSION_PREFIX, Wiring
from nexus.config import Config
from nexus.messages import SessionEnded, TurnGranted
from nexus.model import Comment, Directive
from nexus.policy import commands, replies
from nexus.store import Transaction, directives, outbox, pins, workers
from nexus.supervision import Actor, ChildSpec, Ready, Restart, Supervisor


class Dispatcher:
    def __init__(self, wiring: Wiring, sessions: Supervisor, session: Callable[[str], Actor]) -> None:
        self._wiring = wiring
        self._sessions = sessions
        self._session = session

    async def run(self, ready: Ready) -> None:
        wiring = self._wiring
        ready()
        while True:
            for worker in await wiring.store.run(_dispatch, wiring.setup.config):
                await self._wake(worker)
            for message in await wiring.channels.dispatcher.drain():
                if (
                    isinstance(message, SessionEnded)
                    and message.gave_up_on
                    and not self._has_session(message.worker)
                ):
                    await wiring.store.run(_give_up, message.worker, message.gave_up_on)

    def _has_session(self, worker: str) -> bool:
        return SESSION_PREFIX + worker in self._sessions

    async def _wake(self, worker: str) -> None:
        """A session that is just ending misses this, but then its end wakes the dispatcher again."""
        if not self._has_session(worker):
            spec = ChildSpec(SESSION_PREFIX + worker, partial(self._session, worker), Restart.TRANSIENT)
            await self._sessions.start_child(spec)
        elif (inbox := self._wiring.channels.sessions.get(worker)) is not None:
            inbox.offer(TurnGranted(worker))


def _dispatch(tx: Transaction, config: Config) -> list[str]:
    """Route all that is newly admitted, and return the workers that hold a slot."""
    for directive in directives.admitted(tx):
        _route(tx, directive, config.agent)
    directives.grant_slots(tx, config.limits.workers)
    return directives.busy_workers(tx)


def _route(tx: Transaction, directive: Directive, agent: str) -> None:
    request = directive.request
    if unavailable := [command for command in request.commands if command not in commands.ANSWERED]:
        directives.finish(tx, directive, "failed", texts.UNAVAILABLE_COMMAND.format(command=unavailable[0]))
        return
    reply = "\n\n".join(_answer(tx, command) for command in request.commands)
    if not request.text:
        directives.finish(tx, directive, "done", reply)
        return
    if reply:
        outbox.add(tx, directive.thread, Comment(reply), directive.id)
    directives.assign(tx, directive, workers.for_thread(tx, directive.thread, agent))


def _answer(tx: Transaction, command: str) -> str:
    if command == "status":
        return replies.status(workers.statuses(tx))
    return texts.HELP.format(bot=pins.identity(tx).bot_slug)


def _give_up(tx: Transaction, worker: str, cause: str) -> None:
    if directive := directives.running_for(tx, worker):
        directives.finish(tx, directive, "failed", replies.failure(texts.SESSION_GAVE_UP.format(cause=cause)))
