"""The images and files that the operator attached to a request."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import anyio
from msgspec import Struct

from nexus import texts
from nexus.actors.patience import off_loop, persist
from nexus.actors.session import shelf
from nexus.actors.wiring import Wiring
from nexus.actors.workspace import Workspace
from nexus.github import threads
from nexus.github.downloads import NotServed, download
from nexus.github.errors import GitHubError, Unreadable
from nexus.model import Directive
from nexus.policy.attachments import Attachment, may_name_any, named_in, signed_addresses
from nexus.policy.markdown import code_span
from nexus.sandbox.bubblewrap import ATTACHMENTS
from nexus.store import Transaction, repos

MAX_FILES = 10
MAX_FILE_MB = 25
MAX_TOTAL_MB = 50
MAX_SECONDS = 60
_SIGNING_SECONDS = 15
_RETRY_SECONDS = 0.5
_MB = 10**6

Post = tuple[str, Sequence[str]]  # a frozen text of the operator's, and the node ids behind it


class Attached(Struct, frozen=True):
    for_agent: str = ""  # nexus's own words for the prompt: where each file is, and which are missing
    for_operator: tuple[str, ...] = ()  # lines below the answer, on what could not be seen


class _Unseen(Exception):
    pass


async def fetch(
    wiring: Wiring, workspace: Workspace, directive: Directive, posts: Sequence[Post]
) -> Attached:
    """`posts` are in the directive's repo. What cannot be fetched is told of, and never raised."""
    web, found, node_ids = wiring.github.endpoints.web, dict[str, Attachment](), list[str]()
    for text, sources in posts:
        if may_name_any(text, web):
            node_ids += sources
            with suppress(Unreadable):  # the filter has parsed the same text
                found |= {each.stem: each for each in await off_loop(named_in, text, web)}
    if not (named := list(found.values())):
        return Attached()
    errand, for_agent, for_operator = _Errand(wiring, workspace, directive, node_ids), [texts.ATTACHED], []
    for number, attachment in enumerate(named[:MAX_FILES], 1):
        try:
            path = f"{ATTACHMENTS}/{await errand.bring(attachment)}"
            for_agent.append(texts.ATTACHMENT_AT.format(url=attachment.address, path=path))
        except _Unseen as cause:
            await errand.record("attachment-failed", attachment, cause=str(cause))
            label = f"{number} ({code_span(attachment.name)})" if attachment.name else number
            for_agent.append(texts.ATTACHMENT_MISSING.format(url=attachment.address, cause=cause))
            for_operator.append(texts.ATTACHMENT_NOT_SEEN.format(label=label, cause=cause))
    beyond = [texts.ATTACHMENTS_BEYOND.format(limit=MAX_FILES, count=len(named))] * (len(named) > MAX_FILES)
    return Attached("\n".join(for_agent + beyond), tuple(for_operator + beyond))


class _Errand:
    """One request's downloads, which share their limits."""

    def __init__(
        self, wiring: Wiring, workspace: Workspace, directive: Directive, node_ids: Sequence[str]
    ) -> None:
        self._wiring = wiring
        self._worker = workspace.worker.name
        self._folder = workspace.sandbox.attachments
        self._directive = directive
        self._node_ids = list(dict.fromkeys(node_ids))
        self._deadline = anyio.current_time() + MAX_SECONDS
        self._room = MAX_TOTAL_MB * _MB
        self._signed: dict[str, str] | None = None

    async def bring(self, attachment: Attachment) -> str:
        """Returns the name of its file."""
        try:
            found = await anyio.to_thread.run_sync(shelf.find, self._folder, attachment)
            if found is None:
                await self.record("attachment", attachment)
                content = await self._download_in_time(attachment)
                name = await anyio.to_thread.run_sync(shelf.put, self._folder, attachment, content)
                found = name, len(content)
        except GitHubError as error:
            if isinstance(error, NotServed) and error.status == 404:
                raise _Unseen(
                    texts.FILE_NOT_FOR_APPS if attachment.name else texts.MEDIA_NOT_SIGNED
                ) from None
            raise _Unseen(str(error)) from None
        except OSError as error:
            raise _Unseen(texts.FILE_NOT_SAVED.format(cause=error.strerror)) from None
        self._room -= found[1]
        return found[0]

    async def record(self, event: str, attachment: Attachment, **details: str) -> None:
        await self._wiring.store.run(
            Transaction.audit,
            self._worker,
            event,
            directive=self._directive.id,
            url=attachment.address,
            **details,
        )

    async def _download_in_time(self, attachment: Attachment) -> bytearray:
        with anyio.CancelScope(deadline=self._deadline):
            signed = await self._signed_addresses() if attachment.guid else {}
            url = signed.get(attachment.guid, attachment.url)  # which is enough in a public repo
            try:
                return await self._download(url)
            except NotServed as error:
                if not error.is_passing:
                    raise
            await anyio.sleep(_RETRY_SECONDS)
            return await self._download(url)
        raise _Unseen(texts.FETCH_TOO_SLOW.format(seconds=MAX_SECONDS))

    async def _download(self, url: str) -> bytearray:
        content = bytearray()
        async with download(self._wiring.github, url) as response:
            async for chunk in response.chunks:
                size = len(content) + len(chunk)
                if size > MAX_FILE_MB * _MB:
                    raise _Unseen(texts.FILE_TOO_LARGE.format(megabytes=MAX_FILE_MB))
                if size > self._room:
                    raise _Unseen(texts.FILES_TOO_LARGE.format(megabytes=MAX_TOTAL_MB))
                content += chunk
        return content

    async def _signed_addresses(self) -> dict[str, str]:
        """From the texts as they are now. They only say where to get what the frozen text names."""
        wiring, node_ids = self._wiring, self._node_ids
        if self._signed is None and node_ids:
            self._signed = {}
            repo = await wiring.store.run(repos.get, self._directive.thread.repo_id)
            read = partial(threads.rendered, wiring.github, repo.installation, node_ids)
            with anyio.move_on_after(_SIGNING_SECONDS), suppress(GitHubError):
                html = await persist(wiring.alerts, "session", f"{self._worker}'s attachments", read)
                self._signed = await off_loop(signed_addresses, html, wiring.github.endpoints.web)
        return self._signed or {}
