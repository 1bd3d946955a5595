"""Read a comment as GitHub shows it: prose, code and quotes, without what the page hides."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.common.html_re import close_tag, open_tag
from msgspec import Struct

_BLOCKS = MarkdownIt("commonmark", {"inline_definitions": True}).enable("table").disable("inline")
_MAX_QUOTE_DEPTH = 8

# Joiners shape emoji and some scripts, so only a run of them counts as hidden.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\ufeff"
    "\U000e0000-\U000e0fff]|[\u200c\u200d\ufe00-\ufe0f]{3,}"
)
_CODE_SPAN = r"(?<!`)(?P<ticks>`{1,80})(?!`).+?(?<!`)(?P=ticks)(?!`)"
_LITERAL = rf"\\[^\n]|{_CODE_SPAN}"
_MARKUP = (
    rf"(?P<tag>{open_tag}|{close_tag})|(?P<unseen><\?.{{0,4096}}?\?>|<![A-Za-z\[][^>]{{0,4096}}>)"
    r"|(?P<alt>!\[[^\[\]]+\])|(?P<title>\]\([^\s()]*\s+(?:\"[^\"]*\"|'[^']*'|\([^()]*\))\s*\))"
)
_COMMENT_IN_PROSE = re.compile(rf"{_LITERAL}|(?P<comment><!--)", re.S)
_COMMENT_IN_HTML = re.compile("(?P<comment><!--)")
_MARKUP_IN_PROSE = re.compile(rf"{_LITERAL}|{_MARKUP}", re.S)
_MARKUP_IN_HTML = re.compile(_MARKUP, re.S)
_ADDRESS = re.compile(r"""\s(?:src|href)=["']?https?://[^\s"'>]+["']?""")
_FENCE_INFO = re.compile(
    r"\A((?: {0,3}|\s*[-*+\d.)]+ +)(?:```+|~~~+) *\S{0,30}).*"
)  # only its first word counts
_FOOTNOTE = re.compile(r" *(\[\^[^\]]+\]):")
_CELL_START = re.compile(r"(?<!\\)(?=\|)")
_QUOTE_TAG = re.compile(rf"{_LITERAL}|<(?P<closes>/?)(?P<tag>blockquote)\b[^<>]*>", re.S | re.I)
_LONG_FENCE = re.compile(r"(`{200}|~{200})[`~]+")
_QUOTE_MARK = re.compile(r"^[^>\n]*?> ?", re.M)

BlockKind = Literal["prose", "html", "code", "quote", "definition"]
_KINDS: dict[str, BlockKind] = {
    "inline": "prose",
    "tr_open": "prose",
    "html_block": "html",
    "fence": "code",
    "code_block": "code",
    "blockquote_open": "quote",
    "definition": "definition",
}


class Block(Struct, frozen=True):
    kind: BlockKind
    text: str


class Document(Struct, frozen=True):
    blocks: tuple[Block, ...]
    comments: tuple[str, ...]  # the HTML comments that were taken out, quoted ones aside

    def prose(self) -> str:
        """The author's own sentences: no quotes, no code."""
        text = "".join(block.text for block in self.blocks if block.kind in ("prose", "html"))
        return re.sub(_CODE_SPAN, " ", text, flags=re.S)


def read(source: str) -> Document:
    """Split `source` into blocks, dropping HTML comments and invisible characters."""
    blocks: list[Block] = []
    comments: list[str] = []
    for block in _split(source):
        text, hides_the_rest = block.text, False
        if block.kind in ("prose", "html") and "<!--" in text:
            text, hides_the_rest = _take_comments(block, comments)
        blocks.append(Block(block.kind, without_invisible(text)))
        if hides_the_rest:
            break
    return Document(tuple(_with_html_quotes(blocks)), tuple(comments))


def visible_text(source: str, depth: int = 0) -> str:
    """Only what a reader of the page sees: also no attributes, alt text, titles or unused definitions."""
    parts = []
    for block in read(source).blocks:
        match block.kind:
            case "code":
                parts.append(_FENCE_INFO.sub(r"\1", block.text))
            case "prose" if (note := _FOOTNOTE.match(block.text)) and not _is_used(note[1], source):
                pass
            case "prose" | "html":
                markup = _MARKUP_IN_PROSE if block.kind == "prose" else _MARKUP_IN_HTML
                may_have_markup = "<" in block.text or "]" in block.text
                parts.append(markup.sub(_visible_markup, block.text) if may_have_markup else block.text)
            case "quote" if depth < _MAX_QUOTE_DEPTH:
                quoted = visible_text(unquote(block.text), depth + 1)
                parts.extend(f"> {line}\n" for line in quoted.split("\n"))
            case "definition":
                parts.append(_used_definition(block.text, source))
    return "".join(parts).strip("\n")


def without_invisible(text: str) -> str:
    return _INVISIBLE.sub("", text)


def spelled_out(text: str) -> str:
    """With each invisible character as its escape."""
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text)


def with_short_fences(text: str) -> str:
    """GitHub counts a fence only up to 255, so a longer one would close any that stood around it."""
    return _LONG_FENCE.sub(r"\1", text)


def unquote(quote: str) -> str:
    return _QUOTE_MARK.sub("", quote)


def sealed(text: str) -> str:
    """`text` in a form that cannot swallow or hide what follows it."""
    tokens = _BLOCKS.parse(f"{text}\n\nafter")
    html = "".join(token.content for token in tokens if token.type == "html_block").lower()
    leaves_html_open = "<!--" in html.rpartition("-->")[2] or html.count("<details") > html.count("</details")
    if leaves_html_open or tokens[-1].type == "html_block":
        return code_block(text)
    return f"{text}\n{tokens[-1].markup}" if tokens[-1].type == "fence" else text


def take_part(text: str, size: int) -> tuple[str, str]:
    """At most `size` characters, sealed, and the rest. A code block that is split goes on in the rest."""
    if len(text) <= size:
        return sealed(text), ""
    ends = (text.rfind(gap, size // 2, size) for gap in ("\n\n", "\n", " "))
    end = next((end for end in ends if end > 0), size)
    part, rest = text[:end], text[end + (text[end] in " \n") :]
    last = _BLOCKS.parse(f"{part}\n\nafter")[-1]
    reopened = f"{last.markup}{last.info[:30]}\n" if last.type == "fence" else ""
    return sealed(part), reopened + rest


def code_block(text: str, language: str = "") -> str:
    ticks = _longer_ticks(text, 3)
    return f"{ticks}{language}\n{text}\n{ticks}"


def code_span(text: str) -> str:
    ticks = _longer_ticks(text, 1)
    return f"{ticks} {' '.join(text.split())} {ticks}"


def _longer_ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _split(source: str) -> list[Block]:
    source = re.sub(r"\r\n?", "\n", source)
    lines = [f"{line}\n" for line in source.split("\n")]
    blocks, done = [], 0
    for token in _BLOCKS.parse(source):
        if token.type in _KINDS and token.map and token.map[0] >= done:
            start, end = token.map
            blocks.append(Block("prose", "".join(lines[done:start])))
            pieces = ["".join(lines[start:end])]
            if token.type == "tr_open":  # a code span cannot reach across cells
                pieces = _CELL_START.split(pieces[0])
            blocks.extend(Block(_KINDS[token.type], piece) for piece in pieces)
            done = end
    blocks.append(Block("prose", "".join(lines[done:])))
    return [block for block in blocks if block.text]


def _with_html_quotes(blocks: list[Block]) -> Iterator[Block]:
    """The same blocks, with all that a `<blockquote>` holds made into one quote."""
    depth, quoted = 0, []
    for block in blocks:
        position = 0
        may_have_tags = block.kind in ("prose", "html") and "<" in block.text
        for found in _QUOTE_TAG.finditer(block.text) if may_have_tags else ():
            if found["tag"] and (depth or not found["closes"]):
                before, position = block.text[position : found.start()], found.end()
                if depth:
                    quoted.append(before)
                else:
                    yield Block(block.kind, before)
                depth += -1 if found["closes"] else 1
                if not depth:
                    yield _as_quote(quoted)
                    quoted = []
        if depth:
            quoted.append(block.text[position:])
        else:
            yield Block(block.kind, block.text[position:])
    if depth:
        yield _as_quote(quoted)


def _as_quote(parts: list[str]) -> Block:
    return Block("quote", "".join(f"> {line}\n" for line in "".join(parts).strip("\n").split("\n")))


def _take_comments(block: Block, comments: list[str]) -> tuple[str, bool]:
    """The block's text without comments, and whether one is left open to hide the rest of the page."""
    finder = _COMMENT_IN_PROSE if block.kind == "prose" else _COMMENT_IN_HTML
    text, kept_from, position = block.text, 0, 0
    kept: list[str] = []
    while found := finder.search(text, position):
        position = found.end()
        if not found["comment"]:
            continue
        end = _comment_end(text, found.start())
        if end is None and block.kind == "html":
            return "".join([*kept, text[kept_from : found.start()]]), True
        if end is None:
            break
        kept.append(text[kept_from : found.start()])
        comments.append(text[found.end() : end - len("-->")].strip())
        kept_from = position = end
    return "".join([*kept, text[kept_from:]]), False


def _comment_end(text: str, start: int) -> int | None:
    """Comments do not nest, but an author may believe that they do: take the wider reading."""
    depth, end = 0, None
    for mark in re.compile("<!(?=--)|-->").finditer(text, start):
        if mark[0] == "<!":
            depth += 1
            continue
        depth, end = depth - 1, mark.end()
        if depth == 0:
            break
    return end


def _visible_markup(found: re.Match[str]) -> str:
    if found["tag"]:
        name = re.split(r"[\s>]", found[0], maxsplit=1)[0]
        return f"{name}{''.join(_ADDRESS.findall(found[0]))}>"
    if found["title"]:
        return f"{found[0].split()[0]})"
    if found["alt"]:
        return "![image]"
    return "" if found["unseen"] else found[0]


def _used_definition(definition: str, source: str) -> str:
    label, _, target = definition.strip().partition("]:")
    address = "".join(target.split()[:1])
    is_shown = _is_used(f"{label}]", source) and (address.startswith("http") or label.startswith("[^"))
    return f"{label}]: {address}\n" if is_shown else ""


def _is_used(label: str, source: str) -> bool:
    return label in _labels_in_use(source)


@lru_cache(maxsize=_MAX_QUOTE_DEPTH + 1)
def _labels_in_use(source: str) -> frozenset[str]:
    return frozenset(re.findall(r"\[[^\[\]]*\](?!:)", source))
