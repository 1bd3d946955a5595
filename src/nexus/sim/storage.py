"""The stand-in's files: attachments and logs, which GitHub serves outside its API."""

import secrets
from dataclasses import dataclass
from urllib.parse import quote, unquote
from uuid import uuid4

from markdown_it import MarkdownIt

from nexus.sim.server import Reply, Request
from nexus.sim.world import Repo

_MEDIA = ("png", "jpg", "jpeg", "gif", "webp", "svg", "mp4", "mov", "webm")


@dataclass
class _Attachment:
    repo: Repo
    signed: str
    is_media: bool


class Storage:
    def __init__(self, web: str, enterprise: bool) -> None:
        self._web = web
        self._enterprise = enterprise
        self._attachments: dict[str, _Attachment] = {}  # by the path that people see
        self._signed: dict[str, bytes] = {}  # by path and query

    def attach(self, repo: Repo, name: str, content: bytes) -> str:
        """As if it were dropped into a comment box of `repo`. Returns the address that the box gets."""
        guid, number, extension = uuid4(), len(self._attachments) + 1, name.rpartition(".")[2]
        if extension not in _MEDIA:
            path, stored = f"/user-attachments/files/{number}/{quote(name)}", f"/repository-file/{number}"
        elif self._enterprise:
            path = stored = f"/storage/user/{repo.owner.id}/files/{guid}"
        else:
            path, stored = f"/user-attachments/assets/{guid}", f"/{repo.owner.id}/{number}-{guid}.{extension}"
        self._attachments[unquote(path)] = _Attachment(repo, self.sign(stored, content), extension in _MEDIA)
        return self._web + path

    def sign(self, path: str, content: bytes) -> str:
        target = f"{path}?v=1&signature={secrets.token_urlsafe()}"
        self._signed[target] = content
        return self._web + target

    def render(self, body: str) -> str:
        """Images and videos get signed addresses. Other files do not."""
        html: str = MarkdownIt().render(body)
        for path, attachment in self._attachments.items():
            if attachment.is_media:
                html = html.replace(self._web + path, attachment.signed.replace("&", "&amp;"))
        return html

    def answer(self, request: Request) -> Reply | None:
        """None if it is not for a file. No token opens a private repo's."""
        if request.target in self._signed:
            return Reply(200, self._signed[request.target], {"Content-Type": "application/octet-stream"})
        if attachment := self._attachments.get(request.path):
            return Reply(404) if attachment.repo.private else Reply(302, b"", {"Location": attachment.signed})
        return None
