"""What a model's script is made of. It names tools as Claude Code does, whichever agent plays it."""

import json
from dataclasses import dataclass
from typing import Any

from nexus.sim.server import Request

_NEXUS_TOOL = "mcp__nexus__"
# Codex's models call tools from JavaScript. Each waits for its tool's end, so that a step has one result.
_CODEX_WAIT = '// @exec: {"yield_time_ms": 600000}\n'
_CODEX_SHELL = """
let run = await tools.exec_command({cmd: %s}), output = run.output;
while (run.session_id) output += (run = await tools.write_stdin({session_id: run.session_id})).output;
text(output);
"""


@dataclass
class Use:
    """A step that calls a tool."""

    tool: str
    arguments: dict[str, Any] | str


Step = Use | str  # a string is the final answer; `{result}` in it stands for the last tool result


@dataclass
class Said:
    """Something that the model has been told."""

    text: str
    is_result: bool = False


def in_dialect(step: Step, request: Request) -> Step:
    """`Bash` and nexus's tools, as the agent that is asking knows them."""
    if isinstance(step, str) or isinstance(step.arguments, str):
        return step
    user_agent = request.headers.get("user-agent", "")
    if user_agent.startswith("opencode"):
        return Use(step.tool.replace(_NEXUS_TOOL, "nexus_").lower(), step.arguments)
    if user_agent.startswith("nexus"):  # Codex goes by its client's name
        if step.tool == "Bash" and b'"name":"exec_command"' in request.body:  # an older model
            return Use("exec_command", {"cmd": step.arguments["command"]})
        if step.tool == "Bash":
            return Use("exec", _CODEX_WAIT + _CODEX_SHELL % json.dumps(step.arguments["command"]))
        call = f"await tools.{step.tool}({json.dumps(step.arguments)})"
        return Use("exec", f"{_CODEX_WAIT}text(({call}).content[0].text);")
    return step
