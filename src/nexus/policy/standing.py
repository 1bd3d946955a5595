"""Read the operator's instructions and skills as people save them."""

import codecs
import re
from contextlib import suppress

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import ScalarNode

from nexus import texts
from nexus.policy.markdown import without_invisible

_MAX_DESCRIPTION_CHARACTERS = 1024
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.S | re.M)
_MAX_ENTRY_CHARACTERS = 8192
# It is read by itself, so that a mistake elsewhere in the front matter does no harm.
_DESCRIPTION = re.compile(r"^description[ \t]*:(.*(?:\n(?:[ \t].*|$))*)", re.M | re.I)
_HTML_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.S)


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
    words = " ".join(_scalar(stated[1][:_MAX_ENTRY_CHARACTERS]).split()) if stated else ""
    body = _HTML_COMMENT.sub("", skill[front.end() :] if front else skill)
    return (words or body.strip().partition("\n")[0].lstrip("# "))[:_MAX_DESCRIPTION_CHARACTERS]


def _scalar(written: str) -> str:
    with suppress(YAMLError, ValueError, OverflowError, RecursionError):
        node = YAML(typ="safe", pure=True).compose(f"key: {written}").value[0][1]
        if isinstance(node, ScalarNode):  # whose escapes can spell anything
            return without_invisible(node.value).encode(errors="ignore").decode()
    # Descriptions often hold a bare colon, which is no YAML but which agents' own loaders let pass.
    plain = re.sub(r"(?m)[ \t]#(?:[ \t].*)?$", "", written).strip()
    return re.sub(r"""(?s)^(["'])(.*)\1$""", r"\2", plain)
