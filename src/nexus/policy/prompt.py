"""The task that an agent is handed: standing rules, fenced data, then the operator's words."""

from collections.abc import Sequence

from msgspec import Struct

from nexus import texts
from nexus.model import Data, Directive
from nexus.policy.markdown import without_invisible

MAX_BLOCK_BYTES = 16_000
MAX_DATA_BYTES = 120_000
_MAX_SOURCE_CHARACTERS = 200


class Setting(Struct, frozen=True):
    worker: str
    operator: str
    thread: str
    has_clone: bool  # the branch goes unnamed, since someone else may have chosen its name
    pull: int | None = None


def capped(text: str, limit: int = MAX_BLOCK_BYTES) -> str:
    """At most `limit` UTF-8 bytes of `text`, saying how much was cut."""
    raw = text.encode()
    if len(raw) <= limit:
        return text
    return raw[:limit].decode(errors="ignore") + texts.CUT.format(omitted=len(raw) - limit)


def fence(data: Data, delimiter: str) -> str:
    source = " ".join(data.source.split())[:_MAX_SOURCE_CHARACTERS]
    return texts.FENCE.format(delimiter=delimiter, source=source, text=capped(without_invisible(data.text)))


def build(
    setting: Setting,
    data: Sequence[Data],
    directive: Directive,
    unfinished: Sequence[Directive],
    delimiter: str,
    told: Sequence[str] = (),
) -> str:
    """`data` runs oldest first. `unfinished` holds the requests that "try again" may refer to.

    `delimiter` must be new and random, so that no data can hold it.
    """
    pull = texts.PULL_HEAD.format(number=setting.pull) if setting.pull else ""
    workspace = texts.WORKSPACE_CLONE.format(pull=pull) if setting.has_clone else texts.WORKSPACE_EMPTY
    header = texts.TASK_HEADER.format(
        worker=setting.worker,
        operator=setting.operator,
        thread=setting.thread,
        workspace=workspace,
        policy=texts.CONTENT_POLICY,
        delimiter=delimiter,
    )
    data = [*data, *(item for each in (*unfinished, directive) for item in each.request.data)]
    parts = [header, *_within_limit([fence(item, delimiter) for item in data]), *filter(None, told)]
    for earlier in unfinished:
        parts += [texts.WAS_STOPPED if earlier.was_stopped else texts.UNFINISHED, earlier.request.text]
    if directive.attempts:
        parts.append(texts.CUT_OFF)
    return "\n\n".join([*parts, texts.OPERATOR_SAYS, directive.request.text])


def _within_limit(blocks: list[str], opening: int = 3) -> list[str]:
    """Keep the opening blocks, which say what the thread is about, and the newest that fit."""
    room = MAX_DATA_BYTES - sum(len(block.encode()) for block in blocks[:opening])
    for index in reversed(range(opening, len(blocks))):
        room -= len(blocks[index].encode())
        if room < 0:
            return [
                *blocks[:opening],
                texts.DATA_OMITTED.format(count=index + 1 - opening),
                *blocks[index + 1 :],
            ]
    return blocks
