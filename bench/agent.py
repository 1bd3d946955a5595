#!/usr/bin/python3
"""Speaks Claude Code's protocol and has no model. It runs in the sandbox, on the standard library alone.

The last line of a prompt is a list of steps in JSON. For each turn it adds to `~/turns.jsonl` when the
prompt came, and how long the last step took.
"""

import http.client
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

GATEWAY = os.environ["NEXUS_GATEWAY"].removeprefix("http://")


def through_gateway(method: str, target: str, body: bytes | None = None) -> bytes:
    connection = http.client.HTTPConnection(GATEWAY)
    connection.request(method, target, body)
    response = connection.getresponse()
    kept = response.read(2**17)
    while response.read(2**20):
        pass
    if response.status != 200:
        sys.exit(f"{target} answered {response.status}: {kept[:2000]!r}")
    return kept


def take(step: list[Any]) -> str:
    match step:
        case ["sh", command]:
            subprocess.run(command, shell=True, check=True, stdout=sys.stderr)
        case ["tool", name, arguments]:
            call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
            body = json.dumps(call | {"params": {"name": name, "arguments": arguments}}).encode()
            return str(json.loads(through_gateway("POST", "/mcp", body))["result"]["content"][0]["text"])
        case ["tool with", file, name, arguments]:
            return take(["tool", name, arguments | {"body": Path(file).read_text()}])
        case ["model", file]:
            through_gateway("POST", "/v1/messages", Path(file).read_bytes())
        case ["get", url, times]:
            for _ in range(times):
                through_gateway("GET", url)
        case ["say", file]:
            return Path(file).read_text()
    return "done"


for line in sys.stdin:
    prompted_at, outcome, seconds = time.time(), "done", 0.0
    print(json.dumps({"type": "system", "subtype": "init", "session_id": "bench"}), flush=True)
    last = json.loads(line)["message"]["content"].rpartition("\n")[2]
    for step in json.loads(last) if last.startswith("[") else ():  # a message from a worker has none
        began = time.perf_counter()
        outcome, seconds = take(step), time.perf_counter() - began
    turn = {
        "prompted_at": prompted_at,
        "seconds": seconds,
        "outcome": outcome[:300],
        "ended_at": time.monotonic(),
    }
    with Path.home().joinpath("turns.jsonl").open("a") as turns:
        print(json.dumps(turn), file=turns)
    print(json.dumps({"type": "result", "subtype": "success", "result": outcome}), flush=True)
