"""OpenAI's Responses API, as the scripted model speaks it."""

import json
from collections.abc import Iterator
from typing import Any
from uuid import uuid4

from nexus.sim.steps import Said, Step


def history(asked: dict[str, Any]) -> Iterator[Said]:
    for item in asked["input"]:
        if item.get("type", "").endswith("call_output"):
            yield Said(_texts(item["output"])[-1], is_result=True)  # Codex puts a status first
        elif item.get("role") == "user":
            yield Said("".join(_texts(item["content"])))


def _texts(content: str | list[dict[str, Any]]) -> list[str]:
    return [content] if isinstance(content, str) else [part.get("text", "") for part in content]


def events(model: str, step: Step, usage: dict[str, Any]) -> Iterator[dict[str, Any]]:
    response = {"id": f"resp_{uuid4().hex}", "created_at": 0, "model": model}
    item = {"id": f"item_{uuid4().hex}", "status": "completed", **_item(step)}
    yield {"type": "response.created", "response": {**response, "status": "in_progress", "usage": None}}
    yield {"type": "response.output_item.added", "output_index": 0, "item": {**item, "content": []}}
    if isinstance(step, str):
        yield {"type": "response.output_text.delta", "item_id": item["id"], "delta": step}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    used = {**usage, "total_tokens": usage["input_tokens"] + usage["output_tokens"]}
    yield {"type": "response.completed", "response": {**response, "status": "completed", "usage": used}}


def _item(step: Step) -> dict[str, Any]:
    if isinstance(step, str):
        return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step}]}
    call = {"call_id": f"call_{uuid4().hex}", "name": step.tool}
    if isinstance(step.arguments, str):
        return {"type": "custom_tool_call", "input": step.arguments, **call}
    return {"type": "function_call", "arguments": json.dumps(step.arguments), **call}
