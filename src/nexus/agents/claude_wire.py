"""Claude Code's stream-json: one JSON object a line, in both directions."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct


class _Block(Struct):
    type: str
    text: str = ""
    name: str = ""
    input: Any = None
    content: Any = None


class _Message(Struct):
    content: list[_Block] | str = ""


class Line(Struct):
    type: str
    subtype: str = ""
    session_id: str | None = None
    message: _Message | str | None = None
    is_error: bool = False
    result: str | None = None
    errors: list[Any] | None = None
    user_message_uuids: list[str] | None = None
    error_status: int | None = None
    origin: Any = None  # set on the result of a turn that nobody asked for

    @property
    def failure(self) -> str | None:
        """A result's cause of failure. An API error keeps the subtype `success`."""
        if not self.is_error and self.subtype == "success":
            return None
        return "; ".join(map(str, self.errors or ())) or self.result or self.subtype or "unknown error"

    def transcript(self) -> Iterator[tuple[str, str]]:
        if self.subtype == "api_retry":
            yield "retry", f"the model call failed ({self.error_status or 'no answer'})"
        if isinstance(self.message, _Message) and isinstance(self.message.content, list):
            for block in self.message.content:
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


def parse(raw: bytes) -> Line | None:
    """None for a line of no concern. A result that cannot be read is a failed one."""
    try:
        return msgspec.json.decode(raw, type=Line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        if b'"type":"result"' in raw:
            return Line("result", is_error=True, result=f"Claude Code's result cannot be read: {error}")
        return None


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
