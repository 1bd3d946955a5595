"""One attempt at one directive, and what follows from how it ends."""

import secrets
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import anyio

from nexus import disk, logs, texts
from nexus.actors.patience import catch_up, persist
from nexus.actors.session import attachments, standing
from nexus.actors.session.doorman import Doorman
from nexus.actors.session.meter import Meter, OverBudget
from nexus.actors.session.transcript import Transcript
from nexus.actors.wiring import CANNOT_WORK, Wiring
from nexus.actors.workspace import Workspace
from nexus.agents.protocol import AccountUnusable, ConversationLost, Driver, TurnBroke, TurnFailed
from nexus.github.errors import GitHubError, Refused, Unreadable
from nexus.github.evidence import read_evidence
from nexus.model import Comment, Data, Directive, Write
from nexus.policy import drafts, prompt, replies
from nexus.policy.eligibility import withdrawn
from nexus.policy.markdown import without_invisible
from nexus.policy.pauses import after_failure
from nexus.sandbox.bubblewrap import SandboxError
from nexus.sandbox.git import GitError
from nexus.store import Transaction, approvals, context, directives, outbox, pauses, repos, workers
from nexus.supervision import backoff, together

_RETRIES = 2
_REFRESH_SECONDS = 60
_FIRST_RETRY_SECONDS = 1
_MAX_CAUSE_CHARACTERS = 500


class _FetchTooSlow(Exception):
    pass


class _Unsteered:
    async def next(self) -> str:
        await anyio.sleep_forever()
        return ""

    def taken(self) -> None:
        pass


@dataclass(frozen=True)
class Desk:
    """What a session keeps from turn to turn."""

    worker: str
    agent: str
    driver: Driver
    workspace: Workspace
    doorman: Doorman
    meter: Meter
    transcript: Transcript


class Turn:
    def __init__(self, wiring: Wiring, desk: Desk, directive: Directive) -> None:
        self._wiring = wiring
        self._store = wiring.store
        self._desk = desk
        self._directive = directive
        self._outcomes: list[Write] = []  # that this turn tells of
        self._notes = [texts.RESUMED] if directive.attempts > (directive.answer is not None) else []

    async def take(self) -> None:
        """If the directive is still running afterwards, it is due another attempt."""
        directive = self._directive
        if directive.answer is not None:
            await self._wrap_up("done", directive.answer)
            return
        await catch_up(self._wiring, directive.thread.repo_id)
        if directive.waited and await self._was_withdrawn():
            await self._store.run(directives.cancel, directive, texts.WITHDRAWN)
        elif await self._store.run(self._begin):
            await self._attempt()

    def _clean(self, text: str) -> str:
        """Before it is cut or split, after which a secret in it would not be recognised."""
        return self._wiring.vault.clean(without_invisible(text))

    def _begin(self, tx: Transaction) -> bool:
        workers.note_active(tx, self._desk.worker, self._wiring.now())
        return directives.begin_attempt(tx, self._directive)

    async def _attempt(self) -> None:
        directive, desk = self._directive, self._desk
        await anyio.to_thread.run_sync(self._wiring.vault.refresh)
        await desk.transcript.keep("operator", directive.request.text)
        try:
            if not (fetch_beside := desk.driver.is_live and self._wiring.github.is_well):
                self._notes += await desk.workspace.prepare(unlock=not desk.driver.is_live)
            answer = await self._ask_within_limits(fetch_beside)
        except _FetchTooSlow:
            await self._store.run(directives.put_back, directive, "the fetch takes too long")
        except OverBudget:
            await self._store.run(directives.put_back, directive, "the budget is spent")
        except AccountUnusable as error:
            if news := await self._store.run(self._pause, error):
                logs.warn("session", news)
        except (TurnFailed, SandboxError, GitError, GitHubError, OSError) as error:
            await self._after_failure(error)
        else:
            visible = await anyio.to_thread.run_sync(without_invisible, answer)
            answer = await anyio.to_thread.run_sync(self._wiring.vault.clean, visible)
            if answer != visible:
                await self._store.run(Transaction.audit, desk.worker, "redacted", directive=directive.id)
            await self._store.run(directives.save_answer, directive, answer)
            self._wiring.alerts.end(*CANNOT_WORK)
            await self._wrap_up("done", answer)

    async def _after_failure(self, error: Exception) -> None:
        directive, cause = self._directive, self._clean(str(error))
        await self._desk.transcript.note("failure", cause)
        if shortage := await self._wiring.disk.check():
            await self._store.run(directives.put_back, directive, shortage)  # the likely cause
        elif (isinstance(error, TurnBroke) or disk.is_full(error)) and directive.retries < _RETRIES:
            await self._store.run(directives.spend_retry, directive, cause[:_MAX_CAUSE_CHARACTERS])
            await anyio.sleep(backoff(directive.retries, _FIRST_RETRY_SECONDS, 60))
        else:
            if directive.retries:
                cause = texts.KEPT_FAILING.format(cause=cause, count=directive.retries + 1)
            await self._wrap_up("failed", replies.failure(cause))

    async def _ask_within_limits(self, fetch_beside: bool) -> str:
        """With `fetch_beside`, the prompt goes at once, and the model's answer waits for the fetch."""
        desk, seconds = self._desk, self._wiring.setup.config.limits.turn_seconds
        with (
            desk.meter.until_spent(),
            anyio.move_on_after(seconds),
            desk.doorman.turn(self._directive) as fresh,
        ):
            async with together() as tasks:
                if fetch_beside:
                    tasks.start_soon(self._refresh, fresh)
                else:
                    fresh.set()
                try:
                    return await self._ask()
                except ConversationLost:
                    await self._store.run(self._start_afresh)
                    return await self._ask()
        raise TurnFailed(texts.TOO_LONG.format(seconds=seconds))

    async def _refresh(self, fresh: anyio.Event) -> None:
        """If it takes too long, the next attempt has no live agent, and waits for as long as it takes."""
        with anyio.move_on_after(_REFRESH_SECONDS):
            self._notes += await self._desk.workspace.prepare(unlock=False)
            fresh.set()
            return
        raise _FetchTooSlow

    def _start_afresh(self, tx: Transaction) -> None:
        workers.set_conversation(tx, self._desk.worker, None)
        directives.start_afresh(tx, self._directive)

    async def _ask(self) -> str:
        desk, workspace = self._desk, self._desk.workspace

        def gather(tx: Transaction) -> tuple[str | None, list[Data], str, list[Directive], bool, list[str]]:
            conversation = workers.get(tx, desk.worker).conversation
            self._outcomes = outbox.untold(tx, desk.worker)
            return (
                conversation,
                context.for_turn(tx, self._directive, whole=conversation is None),
                repos.label(tx, self._directive.thread),
                directives.broken_off_since_last_answer(tx, desk.worker),
                directives.get(tx, self._directive.id).afresh,
                approvals.open_ids(tx),
            )

        conversation, data, thread, unfinished, afresh, open_ids = await self._store.run(gather)
        if conversation is None:
            data[1:1] = await workspace.conventions()  # after the thread's opening post
            if afresh:
                data.append(Data(texts.RECAP, await desk.transcript.recap()))
        if self._outcomes:
            data.append(Data(texts.OUTCOMES, "\n".join(map(replies.outcome, self._outcomes))))
        has_clone = workspace.branch is not None
        setting = prompt.Setting(
            desk.worker, workspace.who.operator_login, thread, has_clone, workspace.pull_number
        )
        attached = await attachments.fetch(self._wiring, workspace, self._directive)
        stands = await standing.gather(self._wiring, workspace)
        self._notes += [*attached.for_operator, *stands.for_operator]
        told = [stands.for_agent, attached.for_agent]
        task = prompt.build(setting, data, self._directive, unfinished, secrets.token_hex(12), told)
        return await desk.driver.turn(drafts.without_ids(task, open_ids), conversation, _Unsteered())

    def _pause(self, tx: Transaction, error: AccountUnusable) -> str | None:
        """Returns what to alert of, if it is news."""
        agent, cause = self._desk.agent, self._clean(str(error))[:_MAX_CAUSE_CHARACTERS]
        old = pauses.by_agent(tx).get(agent)
        pause, is_news = after_failure(
            old, agent, error.kind, cause, error.login, error.resets_at, self._wiring.now()
        )
        if pause != old:
            pauses.put(tx, pause)
        directives.put_back(tx, self._directive, cause)
        if not is_news:
            return None
        outbox.add(tx, self._directive.thread, Comment(replies.pause(pause)), key=secrets.token_hex(16))
        return replies.pause_in_short(pause)

    async def _wrap_up(self, outcome: Literal["done", "failed"], text: str) -> None:
        desk, directive, state = self._desk, self._directive, self._wiring.state
        await desk.transcript.keep("answer", text)
        parts, is_cut = await anyio.to_thread.run_sync(replies.split, text)
        if is_cut:
            file = state.answer(desk.worker, directive.id)
            await self._wiring.disk.when_there_is_room(partial(anyio.to_thread.run_sync, _save, file, text))
            self._notes.append(texts.ANSWER_CUT.format(file=file.relative_to(state.root)))
        if directive.was_stopped:  # looking would run whatever the worker has set up in its clone
            self._notes.append(texts.STOPPED_LATE)
        leftovers = None if directive.was_stopped else await desk.workspace.leftovers()

        def finish(tx: Transaction) -> None:
            now = self._wiring.now()
            workers.note_active(tx, desk.worker, now)
            if outcome == "done":
                context.mark_shown(tx, directive)
                outbox.mark_told(tx, self._outcomes)
                if (pause := pauses.by_agent(tx).get(desk.agent)) and pause.until <= now:
                    pauses.forget(tx, desk.agent)
            notes = self._notes + [texts.CONVERSATION_LOST] * directives.get(tx, directive.id).afresh
            checked = notes + replies.findings(outbox.of_directive(tx, directive.id), leftovers)
            directives.finish(tx, directive, outcome, replies.answer(desk.worker, parts, checked))

        await self._store.run(finish)

    async def _was_withdrawn(self) -> bool:
        directive = self._directive
        repo = await self._store.run(repos.get, directive.thread.repo_id)
        node_ids = [subject.node_id for subject in directive.request.subjects]
        read = partial(read_evidence, self._wiring.github, repo.installation, node_ids)
        try:
            evidence = await persist(self._wiring.alerts, "session", self._desk.worker, read)
        except (Refused, Unreadable):
            return False  # it was admitted, and nothing says otherwise
        return any(withdrawn(item, self._desk.workspace.who) for item in evidence.values())


def _save(file: Path, text: str) -> None:
    file.parent.mkdir(exist_ok=True)
    file.write_text(text, "utf-8")
