"""Claude Code's stream-json: one JSON object a line, in both directions."""

import re
from collections.abc import AsyncGenerator, Iterator
from typing import Any

import msgspec
from anyio.abc import ByteReceiveStream
from msgspec import Struct

MAX_LINE_BYTES = 64 * 2**20
_IS_RESULT = re.compile(rb'"type" ?: ?"result"')


class _Block(Struct):
    type: str
    id: str = ""
    tool_use_id: str = ""
    text: str = ""
    name: str = ""
    input: Any = None
    content: Any = None


class _Message(Struct):
    content: list[_Block] | str = ""


class _RateLimit(Struct, rename="camel"):
    status: str = ""
    resets_at: float | None = None


class Line(Struct):
    type: str
    subtype: str = ""
    session_id: str | None = None
    message: _Message | str | None = None
    is_error: bool = False
    result: str | None = None
    errors: list[Any] | None = None
    command_uuid: str | None = None
    user_message_uuids: list[str] | None = None
    error: Any = None
    error_status: int | None = None
    api_error_status: int | None = None
    terminal_reason: str | None = None
    rate_limit_info: _RateLimit | None = None
    origin: Any = None  # set on the result of a turn that nobody asked for

    @property
    def failure(self) -> str | None:
        """A result's cause of failure. An API error keeps the subtype `success`."""
        is_api_error = self.api_error_status is not None or self.terminal_reason == "api_error"
        if not (self.is_error or is_api_error) and self.subtype == "success":
            return None
        return "; ".join(map(str, self.errors or ())) or self.result or self.subtype or "unknown error"

    @property
    def blocks(self) -> list[_Block]:
        content = self.message.content if isinstance(self.message, _Message) else []
        return content if isinstance(content, list) else []

    def transcript(self) -> Iterator[tuple[str, str]]:
        if self.subtype == "api_retry":
            yield "retry", f"the model call failed ({self.error_status or 'no answer'})"
        for block in self.blocks:
            if block.type == "text" and self.type == "assistant":
                yield "agent", block.text
            elif block.type == "tool_use":
                yield "tool", f"{block.name} {_as_text(block.input)}"
            elif block.type == "tool_result":
                yield "result", _as_text(block.content)


def user_message(uuid: str, text: str) -> bytes:
    # Without `client_composed`, `@/path` in the text would inline a file and `/clear` would run.
    message = {"role": "user", "content": text}
    return (
        msgspec.json.encode({"type": "user", "uuid": uuid, "client_composed": True, "message": message})
        + b"\n"
    )


async def lines(output: ByteReceiveStream) -> AsyncGenerator[Line, None]:
    """Lines that cannot be read are passed over, except that such a result is a failed one."""
    raw, is_too_long, is_result = bytearray(), False, False
    async for chunk in output:
        for part in chunk.splitlines(keepends=True):
            raw += part
            ends = part.endswith(b"\n")
            if len(raw) > MAX_LINE_BYTES or (ends and is_too_long):
                is_too_long, is_result = True, is_result or bool(_IS_RESULT.search(raw))
                del raw[:-100]  # what is kept may be the start of its type
            if ends:
                if is_result:
                    yield _unread(f"it is over {MAX_LINE_BYTES // 2**20} MB")
                elif not is_too_long and (line := _parse(raw)):
                    yield line
                raw, is_too_long, is_result = bytearray(), False, False


def _parse(raw: bytearray) -> Line | None:
    try:
        return msgspec.json.decode(raw, type=Line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        return _unread(str(error)) if _IS_RESULT.search(raw) else None


def _unread(why: str) -> Line:
    return Line("result", is_error=True, result=f"Claude Code's result cannot be read: {why}")


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
