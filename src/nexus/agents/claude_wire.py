"""Claude Code's stream-json: one JSON object a line, in both directions."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from nexus.agents.lines import as_text, encode

IS_RESULT = re.compile(rb'"type" ?: ?"result"')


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
                yield "tool", f"{block.name} {as_text(block.input)}"
            elif block.type == "tool_result":
                yield "result", as_text(block.content)


def user_message(uuid: str, text: str) -> bytes:
    # Without `client_composed`, `@/path` in the text would inline a file and `/clear` would run.
    message = {"role": "user", "content": text}
    return encode({"type": "user", "uuid": uuid, "client_composed": True, "message": message})
