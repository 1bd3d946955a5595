"""An agent's output: one JSON object a line, of any size."""

import re
from collections.abc import AsyncGenerator
from typing import TypeVar

import msgspec
from anyio.abc import ByteReceiveStream
from msgspec import Struct

MAX_LINE_BYTES = 64 * 2**20

Line = TypeVar("Line")


class Unread(Struct, frozen=True):
    why: str


async def read(
    output: ByteReceiveStream, shape: type[Line], vital: re.Pattern[bytes]
) -> AsyncGenerator[Line | Unread, None]:
    """Lines that cannot be read are passed over, unless `vital` finds that the answer depends on them."""
    raw, is_too_long, is_vital = bytearray(), False, False
    async for chunk in output:
        for part in chunk.splitlines(keepends=True):
            raw += part
            ends = part.endswith(b"\n")
            if len(raw) > MAX_LINE_BYTES or (ends and is_too_long):
                is_too_long, is_vital = True, is_vital or bool(vital.search(raw))
                del raw[:-100]  # what is kept may be the start of a match
            if ends:
                if is_vital:
                    yield Unread(f"it is over {MAX_LINE_BYTES // 2**20} MB")
                elif not is_too_long and (line := _parse(raw, shape, vital)):
                    yield line
                raw, is_too_long, is_vital = bytearray(), False, False


def _parse(raw: bytearray, shape: type[Line], vital: re.Pattern[bytes]) -> Line | Unread | None:
    try:
        return msgspec.json.decode(raw, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        return Unread(str(error)) if vital.search(raw) else None


def encode(line: object) -> bytes:
    return msgspec.json.encode(line) + b"\n"


def as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
