"""Whether a model call asks the provider to reach out, which would pass the allowlist by.

Each check says what in the call does so, if anything. A kind of tool or source that it does not know counts.
"""

from collections.abc import Collection, Iterator
from typing import Any

# The model only asks for these; the worker runs them.
_MESSAGES_TOOLS = ("custom", "bash_", "text_editor_", "computer_", "memory_")
_RESPONSES_TOOLS = ("function", "custom", "namespace", "tool_search", "local_shell", "apply_patch")
_REACHING_TYPES = ("url", "web_fetch", "web_search", "code_execution", "mcp_", "container_")
_INLINE_SOURCES = ("base64", "text", "content")
# What the provider has stored may hold tools, or be another worker's; a background call cannot be metered.
_RESPONSES_KEYS = ("prompt", "conversation", "previous_response_id", "background")
# A tool's own data, which nothing acts on.
_MESSAGES_OPAQUE = ("input", "input_schema", "input_examples", "schema")
_RESPONSES_OPAQUE = ("parameters", "output_schema", "schema", "arguments", "metadata", "client_metadata")


def messages_reach_out(call: dict[str, Any]) -> str | None:
    if found := _key(call, ("mcp_servers", "container")) or _tool(call, _MESSAGES_TOOLS):
        return found
    for block in _blocks(call, _MESSAGES_OPAQUE):
        if found := _type(block):
            return found
        if isinstance(source := block.get("source"), dict) and source.get("type") not in _INLINE_SOURCES:
            return f"a source of type `{str(source.get('type'))[:60]}`"
    return None


def responses_reach_out(call: dict[str, Any]) -> str | None:
    """Here tools can also be offered within the input, and within one another."""
    if found := _key(call, _RESPONSES_KEYS):
        return found
    for block in _blocks(call, _RESPONSES_OPAQUE):
        remote = [key for key in block if key.endswith("url") and not str(block[key]).startswith("data:")]
        if found := _tool(block, _RESPONSES_TOOLS) or _type(block) or _key(block, [*remote, "file_id"]):
            return found
    return None


def _key(block: dict[str, Any], keys: Collection[str]) -> str | None:
    return next((f"`{key[:60]}`" for key in keys if block.get(key)), None)


def _type(block: dict[str, Any]) -> str | None:
    kind = str(block.get("type"))
    return f"a block of type `{kind[:60]}`" if kind.startswith(_REACHING_TYPES) else None


def _tool(block: dict[str, Any], allowed: tuple[str, ...]) -> str | None:
    tools = block.get("tools") or []
    for tool in tools if isinstance(tools, list) else [tools]:
        kind = str(tool.get("type") or "custom") if isinstance(tool, dict) else "unknown"
        if not kind.startswith(allowed):
            return f"a tool of type `{kind[:60]}`"
    return None


def _blocks(call: dict[str, Any], opaque: Collection[str]) -> Iterator[dict[str, Any]]:
    unread: list[object] = [call]
    while unread:
        value = unread.pop()
        if isinstance(value, list):
            unread += value
        elif isinstance(value, dict):
            yield value
            unread += (inner for key, inner in value.items() if key not in opaque)
