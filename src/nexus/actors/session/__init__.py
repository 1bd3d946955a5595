"""One worker's session: it owns the agent's process and gateway, and takes the worker's turns."""

import secrets
from functools import partial
from typing import Literal

import anyio

from nexus import texts
from nexus.actors.patience import persist
from nexus.actors.session.tools import Toolbox
from nexus.actors.session.transcript import Transcript
from nexus.actors.session.workspace import Workspace
from nexus.actors.wiring import CANNOT_WORK, Wiring
from nexus.agents import DRIVERS
from nexus.agents.protocol import ConversationLost, Driver, Host, TurnFailed
from nexus.github.errors import GitHubError, Refused, Unreadable
from nexus.github.evidence import read_evidence
from nexus.messages import TurnGranted
from nexus.model import Directive, Identity
from nexus.policy import prompt, replies
from nexus.policy.eligibility import withdrawn
from nexus.sandbox.bubblewrap import SandboxError
from nexus.sandbox.gateway import Gateway
from nexus.sandbox.git import GitError
from nexus.store import Transaction, context, directives, outbox, pins, repos, workers
from nexus.supervision import Channel, Ready, background

_Outcome = Literal["done", "failed"]


class Session:
    def __init__(self, wiring: Wiring, name: str) -> None:
        self._wiring = wiring
        self._store = wiring.store
        self._name = name
        self._transcript = Transcript(wiring.state.transcript(name))
        self._who: Identity
        self._workspace: Workspace
        self._toolbox: Toolbox
        self._driver: Driver

    async def run(self, ready: Ready) -> None:
        """Returns once the worker has been idle for a while; its next directive starts a new session."""
        wiring, config = self._wiring, self._wiring.setup.config
        ready()
        self._who = await self._store.run(pins.identity)
        worker = await self._store.run(workers.get, self._name)
        if worker.agent not in config.agents:
            await self._store.run(workers.set_agent, self._name, config.agent)
        agent = config.agents.get(worker.agent) or config.agents[config.agent]
        self._workspace = Workspace(
            wiring, worker, await self._store.run(repos.get, worker.thread.repo_id), self._who
        )
        self._toolbox = Toolbox(wiring, self._name, self._workspace)

        async with background() as tasks:
            self._driver = DRIVERS[agent.kind](
                Host(
                    config=agent,
                    secrets_folder=wiring.setup.secrets_folder,
                    sandbox=self._workspace.sandbox,
                    gateway=Gateway(self._toolbox.tools, self._toolbox.in_turn),
                    http=wiring.models[agent.api_url],
                    tasks=tasks,
                    record=self._transcript.note,
                    remember=self._remember,
                )
            )
            while directive := await self._next_directive():
                await self._take_turn(directive)

    async def _next_directive(self) -> Directive | None:
        inboxes = self._wiring.channels.sessions
        idle_until = anyio.current_time() + self._wiring.setup.config.limits.idle_seconds
        with Channel[TurnGranted](1) as inboxes[self._name]:
            try:
                while not (directive := await self._store.run(directives.running_for, self._name)):
                    with anyio.CancelScope(deadline=idle_until) as idle:
                        await inboxes[self._name].receive()
                    if idle.cancelled_caught:
                        break
                return directive
            finally:
                del inboxes[self._name]

    async def _take_turn(self, directive: Directive) -> None:
        if directive.waited and not directive.attempts and await self._was_withdrawn(directive):
            await self._store.run(directives.cancel, directive, texts.WITHDRAWN)
            return
        await self._store.run(directives.begin_attempt, directive, self._name)
        await self._transcript.keep("operator", directive.request.text)
        notes: list[str] = []
        outcome: _Outcome
        try:
            notes += await self._workspace.prepare()
            with self._toolbox.turn(directive):
                try:
                    answer = await self._ask(directive)
                except ConversationLost:
                    await self._remember(None)
                    notes.append(texts.CONVERSATION_LOST)
                    answer = await self._ask(directive)
            outcome = "done"
            self._wiring.alerts.end(*CANNOT_WORK)
        except (TurnFailed, SandboxError, GitError, GitHubError, OSError) as error:
            outcome, answer = "failed", replies.failure(str(error))
        await self._transcript.keep("answer", answer)
        await self._store.run(_wrap_up, directive, outcome, answer, notes, await self._workspace.leftovers())

    async def _ask(self, directive: Directive) -> str:
        worker = await self._store.run(workers.get, self._name)
        is_new = worker.conversation is None
        data = await self._store.run(context.for_turn, directive, is_new)
        if is_new:
            data[1:1] = await self._workspace.conventions()  # after the thread's opening post
        thread = await self._store.run(repos.label, directive.thread)
        failed = await self._store.run(directives.failed_since_last_answer, self._name)
        has_clone, pull = self._workspace.branch is not None, self._workspace.pull_number
        setting = prompt.Setting(self._name, self._who.operator_login, thread, has_clone, pull)
        task = prompt.build(setting, data, directive, failed, delimiter=secrets.token_hex(12))
        return await self._driver.turn(task, worker.conversation)

    async def _remember(self, conversation: str | None) -> None:
        await self._store.run(workers.set_conversation, self._name, conversation)

    async def _was_withdrawn(self, directive: Directive) -> bool:
        repo = await self._store.run(repos.get, directive.thread.repo_id)
        node_ids = [subject.node_id for subject in directive.request.subjects]
        read = partial(read_evidence, self._wiring.github, repo.installation, node_ids)
        try:
            evidence = await persist(self._wiring.alerts, "session", self._name, read)
        except (Refused, Unreadable):
            return False  # it was admitted, and nothing says otherwise
        return any(withdrawn(item, self._who) for item in evidence.values())


def _wrap_up(
    tx: Transaction,
    directive: Directive,
    outcome: _Outcome,
    answer: str,
    notes: list[str],
    leftovers: replies.Leftovers | None,
) -> None:
    assert directive.worker
    if outcome == "done":
        context.mark_shown(tx, directive)
    checked = [*notes, *replies.findings(outbox.of_directive(tx, directive.id), leftovers)]
    directives.finish(tx, directive, outcome, replies.answer(directive.worker, answer, checked))
