"""The demo's agent. It has no model: it notes each request in a file and opens a pull request for that.

It runs inside the sandbox as a `command` agent, so it uses the standard library alone.
"""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

NOTES = Path("REQUESTS.md")
MEMORY = Path.home() / "turns"


def call_tool(name: str, **arguments: str) -> str:
    call = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": name, "arguments": arguments},
    }
    with urllib.request.urlopen(f"{os.environ['NEXUS_GATEWAY']}/mcp", json.dumps(call).encode()) as reply:
        return str(json.load(reply)["result"]["content"][0]["text"])


def main() -> None:
    request = " ".join(sys.stdin.read().partition("to the end of this message:\n")[2].split())
    turn = int(MEMORY.read_text()) + 1 if MEMORY.exists() else 1
    MEMORY.write_text(str(turn))

    with NOTES.open("a") as notes:
        notes.write(f"{turn}. {request}\n")
    subprocess.run(["git", "add", "--force", NOTES], check=True)
    subprocess.run(["git", "commit", "--quiet", "--message", f"Note request {turn}"], check=True)
    outcome = call_tool(
        "open_pull_request", title="Keep a list of requests", body="Made by the demo's script."
    )

    print(f"I am a script, not a model. This is turn {turn} of our conversation.")
    print(f"I added your request to {NOTES} and asked for a pull request ({outcome.partition(':')[0]}).")


if __name__ == "__main__":
    main()
