"""Read the operator's instructions and skills as people save them."""

import codecs
import re

from nexus import texts

_MAX_DESCRIPTION_CHARACTERS = 1024
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.S | re.M)
# Not through a YAML parser: descriptions often hold a bare colon, which agents' own loaders let pass.
_DESCRIPTION = re.compile(
    r"^description[ \t]*:(?:[ \t]*[>|][-+\d]*[ \t]*$)?(.*(?:\n(?:[ \t].*|$))*)", re.M | re.I
)


def decode(raw: bytes) -> str:
    """Raises ValueError with the cause and the fix."""
    if raw.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "UTF-32"
    elif raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in raw[:4]:
        encoding = "UTF-16"
    elif b"\0" in raw or raw.startswith(b"{\\rtf"):
        encoding = "something other than plain text"
    else:
        try:
            return re.sub("\r\n?", "\n", raw.decode("utf-8-sig")).strip()
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            encoding = f"Windows-1252 or the like, as line {line} shows"
    raise ValueError(texts.STANDING_NOT_UTF8.format(encoding=encoding))


def description(skill: str) -> str:
    """From the front matter of a SKILL.md, else its first line."""
    front = _FRONT_MATTER.match(skill)
    stated = _DESCRIPTION.search(front[1]) if front else None
    words = re.sub(r"""^(["'])(.*)\1$""", r"\2", " ".join(stated[1].split())) if stated else ""
    body = skill[front.end() :] if front else skill
    return (words or body.strip().partition("\n")[0].lstrip("# "))[:_MAX_DESCRIPTION_CHARACTERS]
