"""Which attachments a text names, where GitHub serves them, and what to call their files."""

import html
import re
from hashlib import sha256
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from nexus.policy import markdown

_GUID = r"(?P<guid>[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
_REPO = r"[\w-]+/(?!\.\.?/)[\w.-]+"
_STORED = rf"/\d+/\d+-{_GUID}(?:\.\w+)?"
_ON_ENTERPRISE = rf"(?:/storage)?/user/\d+/files/{_GUID}"
_MEDIA_PATHS = (rf"/user-attachments/assets/{_GUID}", rf"/{_REPO}/assets/\d+/{_GUID}", _ON_ENTERPRISE)
_FILE_PATH = rf"/(?:user-attachments|{_REPO})/files/\d+/(?P<name>(?!\.\.?$)[^/]+)"
_IMAGE_HOSTS = ("user-images.githubusercontent.com", "private-user-images.githubusercontent.com")
# Brackets belong to it only in pairs, so that it ends where a Markdown link does.
_ADDRESS = re.compile(r"""(https?://[\w.:-]+)(/(?:[^\s"'<>()\[\]|`]|\([\w.%-]*\)){1,4000})""")
_MAX_NAME_CHARACTERS = 80
_SIGNATURES = {
    "png": rb"\x89PNG",
    "jpg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"RIFF....WEBP",
    "pdf": rb"%PDF-",
    "mov": rb"....ftypqt",
    "mp4": rb"....ftyp",
    "webm": rb"\x1aE\xdf\xa3",
}


class Attachment(Struct, frozen=True):
    url: str
    guid: str = ""  # of an image or a video
    name: str = ""  # of any other file, made safe

    @property
    def address(self) -> str:
        """Without a signature that was pasted along with it."""
        return self.url.partition("?")[0]

    @property
    def stem(self) -> str:
        """What its file's name starts with, whatever the file turns out to hold."""
        return sha256((self.guid or self.address).encode()).hexdigest()[:12]


def may_name_any(text: str, web: str) -> bool:
    """Far cheaper than `named_in`."""
    return bool(_attachments(text, web))


def named_in(text: str, web: str) -> list[Attachment]:
    """In order, each once. An address in code or in a quote is not attached."""
    document = markdown.read(text)
    definitions = [block.text for block in document.blocks if block.kind == "definition"]
    found: dict[str, Attachment] = {}
    for attachment in _attachments("\n".join([document.prose(), *definitions]), web):
        found.setdefault(attachment.stem, attachment)
    return list(found.values())


def signed_addresses(rendered: str, web: str) -> dict[str, str]:
    """By GUID. Only paths that GitHub alone fills count, so that an edit cannot slip in another file."""
    found: dict[str, str] = {}
    for origin, target in _ADDRESS.findall(html.unescape(rendered)):
        path, _, signature = target.partition("?")
        if signature and (guid := _guid(origin, path, web, (_STORED, _ON_ENTERPRISE))):
            found.setdefault(guid, origin + target)
    return found


def file_name(attachment: Attachment, start: bytes) -> str:
    """Agents go by the extension, so that follows the content where the content tells."""
    kind = next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, start, re.S)), None)
    if not attachment.name:
        return f"{attachment.stem}.{kind or ('svg' if b'<svg' in start else 'bin')}"
    fits = kind is None or attachment.name.lower().endswith(f".{kind}")
    return f"{attachment.stem}-{attachment.name}{'' if fits else f'.{kind}'}"


def _attachments(text: str, web: str) -> list[Attachment]:
    found = []
    for origin, target in _ADDRESS.findall(text):
        target = target.partition("#")[0].rstrip(".,;:!?*_~")
        path = target.partition("?")[0]
        if guid := _guid(origin, path, web, (*_MEDIA_PATHS, _STORED)):
            found.append(Attachment(origin + target, guid=guid))
        elif origin.lower() == web.lower() and (file := re.fullmatch(_FILE_PATH, path)):
            name = re.sub(r"[^A-Za-z0-9.-]+|\.{2,}", "_", unquote(file["name"]))
            found.append(Attachment(origin + target, name=name[-_MAX_NAME_CHARACTERS:]))
    return found


def _guid(origin: str, path: str, web: str, shapes: tuple[str, ...]) -> str | None:
    scheme, host = urlsplit(web.lower())[:2]
    hosts = (host, f"media.{host}", *(_IMAGE_HOSTS if host == "github.com" else ()))
    if origin.lower() not in (f"{scheme}://{each}" for each in hosts):
        return None
    return next((found["guid"] for shape in shapes if (found := re.fullmatch(shape, path))), None)
