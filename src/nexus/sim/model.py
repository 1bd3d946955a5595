"""A scripted stand-in for a model provider, enough for the real Claude Code, Codex and opencode."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from nexus import texts
from nexus.sim import messages_api, responses_api
from nexus.sim.server import Reply, Request, Server
from nexus.sim.steps import Said, Step, Use, in_dialect

__all__ = ["Model", "Step", "Use", "error"]

_APIS = {
    "/v1/messages": (messages_api.history, messages_api.events),
    "/v1/responses": (responses_api.history, responses_api.events),
}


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
        if request.method != "POST" or request.path not in _APIS:
            return error(404, "not_found_error", "Not found")
        self.calls.append(request)
        asked, (history, events) = request.json(), _APIS[request.path]
        step = in_dialect(self._next_step(list(history(asked))), request)
        stream = "".join(
            f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"
            for event in events(asked["model"], step, self.usage)
        )
        return Reply(200, stream.encode(), {"Content-Type": "text/event-stream"})

    def _next_step(self, history: Sequence[Said]) -> Step:
        request = ""
        results: list[str] = []
        for said in history:
            if said.is_result:
                results.append(said.text)
            elif texts.OPERATOR_SAYS in said.text:
                request, results = said.text.rpartition(texts.OPERATOR_SAYS)[2], []
        script = next(
            (steps for cue, steps in self.scripts.items() if cue in request), ["No script has that cue."]
        )
        step = script[min(len(results), len(script) - 1)]
        return step.replace("{result}", results[-1]) if results and isinstance(step, str) else step


def error(status: int, kind: str, message: str) -> Reply:
    return Reply.of({"type": "error", "error": {"type": kind, "message": message}}, status)
