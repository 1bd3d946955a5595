"""Anthropic's Messages API, as the scripted model speaks it."""

import json
from collections.abc import Iterator
from typing import Any
from uuid import uuid4

from nexus.sim.steps import Said, Step, Use


def history(asked: dict[str, Any]) -> Iterator[Said]:
    for message in asked["messages"]:
        for block in _blocks(message["content"]):
            if block["type"] == "tool_result":
                parts = _blocks(block.get("content", ""))
                yield Said("".join(part.get("text", "") for part in parts), is_result=True)
            elif message["role"] != "assistant":
                yield Said(block.get("text", ""))


def _blocks(content: str | list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def events(model: str, step: Step, usage: dict[str, Any]) -> Iterator[dict[str, Any]]:
    message = {
        "id": f"msg_{uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
    }
    block: dict[str, Any]
    if isinstance(step, Use):
        block = {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": step.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}
    yield {"type": "message_start", "message": {**message, "usage": usage | {"output_tokens": 1}}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    stop_reason = "tool_use" if isinstance(step, Use) else "end_turn"
    written = {"output_tokens": usage.get("output_tokens", 0)}
    yield {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": written}
    yield {"type": "message_stop"}
