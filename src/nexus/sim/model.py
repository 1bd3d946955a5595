"""A scripted stand-in for Anthropic's Messages API, enough for the real Claude Code CLI."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from nexus import texts
from nexus.sim.server import Reply, Request, Server


@dataclass
class Use:
    """A step that calls a tool."""

    tool: str
    arguments: dict[str, Any]


Step = Use | str  # a string is the final answer; `{result}` in it stands for the last tool result


class Model(Server):
    """Plays the script whose cue is in the operator's latest request, one step for each call."""

    def __init__(self, key: str, scripts: Mapping[str, Sequence[Step]] | None = None) -> None:
        super().__init__()
        self.scripts = dict(scripts or {})
        self.calls: list[Request] = []
        self.usage: dict[str, Any] = {"input_tokens": 10, "output_tokens": 10}  # of each call
        self._key = key

    def answer(self, request: Request) -> Reply:
        if self._key not in (request.headers.get("x-api-key"), request.headers.get("authorization", "")[7:]):
            return error(401, "authentication_error", "invalid x-api-key")
        if (request.method, request.path) != ("POST", "/v1/messages"):
            return error(404, "not_found_error", "Not found")
        self.calls.append(request)
        asked = request.json()
        events = "".join(
            f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"
            for event in _events(asked["model"], self._next_step(asked["messages"]), self.usage)
        )
        return Reply(200, events.encode(), {"Content-Type": "text/event-stream"})

    def _next_step(self, messages: list[dict[str, Any]]) -> Step:
        request = ""
        results: list[str] = []
        for message in messages:
            content = message["content"]
            for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
                if message["role"] != "assistant" and texts.OPERATOR_SAYS in block.get("text", ""):
                    request, results = block["text"].rpartition(texts.OPERATOR_SAYS)[2], []
                elif block["type"] == "tool_result":
                    result = block.get("content", "")
                    results.append(
                        result if isinstance(result, str) else "".join(p.get("text", "") for p in result)
                    )
        script = next(
            (steps for cue, steps in self.scripts.items() if cue in request), ["No script has that cue."]
        )
        step = script[min(len(results), len(script) - 1)]
        return step.replace("{result}", results[-1]) if results and isinstance(step, str) else step


def error(status: int, kind: str, message: str) -> Reply:
    return Reply.of({"type": "error", "error": {"type": kind, "message": message}}, status)


def _events(model: str, step: Step, usage: dict[str, Any]) -> Iterator[dict[str, Any]]:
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
