"""What a report must hold, so that someone who has only that can take the work up."""

import re
from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt

from nexus import texts
from nexus.policy.markdown import visible_text

SECTIONS = ("Summary", "What Was Done", "Current State", "What Remains", "How to Resume")
MAX_BYTES = 100_000
_MAX_SUMMARY_CHARACTERS = 4000

_MARKDOWN = MarkdownIt("commonmark").enable("table")
_BY_WORDS = {name.lower(): name for name in SECTIONS}
_PLACEHOLDER = re.compile(
    r"^(?:TODO|FIXME|TBD):|\bTBD\W{0,3}$|\{\{.{0,80}\}\}|^(?:\.{3,}|…|\?+|<[^<>]*>|\[[^\[\]]*\])$"
    r"|(?i:^\W{0,9}(?:todo|tbd|fixme|xxx+|placeholder|to be (?:written|done|determined|filled in))\W{0,9}$"
    r"|lorem ipsum|[<\[](?:fill[ -]in|insert |describe |placeholder|todo\b|tbd\b))"
)
_REAL_TAG = re.compile(r"</?(?:details|summary|p|br|hr|div|sub|sup|table|img|a)\b|<!--", re.I)


def as_text(content: bytes) -> str:
    return re.sub(r"\r\n?", "\n", content.decode("utf-8-sig"))


def sections(report: str) -> dict[str, str]:
    """The text under each required heading that it has, at any level and in any order."""
    lines = report.split("\n")
    headings = [
        (_name(inline.content), opening.tag, opening.map[0], opening.map[1])
        for opening, inline in pairwise(_MARKDOWN.parse(report))
        if opening.type == "heading_open" and opening.level == 0 and opening.map
    ]
    found: dict[str, str] = {}
    for index, (name, level, _, start) in enumerate(headings):
        if name and name not in found:
            ends = (line for other, tag, line, _ in headings[index + 1 :] if other or tag <= level)
            found[name] = "\n".join(lines[start : next(ends, len(lines))]).strip()
    return found


def faults(report: str) -> list[str]:
    found = sections(report)
    listed = [texts.SECTION_MISSING.format(name=name) for name in SECTIONS if name not in found]
    for name, text in found.items():
        if placeholder := next(filter(_PLACEHOLDER.search, _prose(text)), None):
            listed.append(texts.SECTION_UNFINISHED.format(name=name, line=placeholder[:80]))
        elif not re.search(r"\w", visible_text(text)):
            listed.append(texts.SECTION_EMPTY.format(name=name))
    if len(found.get("Summary", "")) > _MAX_SUMMARY_CHARACTERS:
        listed.append(texts.SUMMARY_TOO_LONG.format(most=_MAX_SUMMARY_CHARACTERS))
    return listed


def _name(heading: str) -> str | None:
    return _BY_WORDS.get(" ".join(re.findall("[a-z]+", heading.lower())))


def _prose(text: str) -> Iterator[str]:
    """Its lines, less the code in them."""
    for token in _MARKDOWN.parse(text):
        shown = token.content if token.type == "html_block" else ""
        for child in token.children or ():
            shown += {"code_inline": "code", "softbreak": "\n"}.get(child.type, child.content)
        yield from (line.strip() for line in shown.split("\n") if not _REAL_TAG.match(line.strip()))
