#!/usr/bin/python3
"""Speaks Codex's protocol, and does what the last word of its input says, which the real one does rarely."""

import json
import sys
from itertools import count
from pathlib import Path

turns = count()


def say(**line):
    print(json.dumps(line), flush=True)


def tell(method, **params):
    say(method=method, params={"threadId": "thread", **params})


def item(kind, **fields):
    for stage in ("started", "completed"):
        tell(f"item/{stage}", item={"type": kind, "id": "item", **fields})


def finish(answer, **outcome):
    item("agentMessage", text=answer)
    tell("turn/completed", turn={"id": turn, "status": "completed", **outcome})


def act(word):
    match word:
        case "refuse-steer" | "drop-steer":
            (Path.home() / "holding-it").touch()
        case "narrate":
            item("agentMessage", text="Let me look.")
            item("commandExecution", command="true")
            item("agentMessage", text="Nearly there.", phase="commentary")
            finish("Answered.")
        case "noise":
            sys.stdout.buffer.write(b"\xff not JSON\n[1]\n")
            say(id="question", method="item/tool/requestUserInput", params={})
            assert "error" in json.loads(sys.stdin.readline())
            item("commandExecution", command="x" * 70 * 2**20)
            finish("Answered.")
        case "huge-answer":
            finish("x" * 70 * 2**20)
        case "crash":
            sys.exit("the runtime aborted")
        case "used-up":
            finish("", status="failed", error={"message": "Quota", "codexErrorInfo": "usageLimitExceeded"})
        case _:
            finish(f"Answered {word}.")


for call in map(json.loads, sys.stdin):
    if call["method"] == "turn/start":
        turn, word = str(next(turns)), call["params"]["input"][-1]["text"].split()[-1]
        say(id=call["id"], result={"turn": {"id": turn}})
        tell("turn/started", turn={"id": turn})
        act(word)
    elif call["method"] == "turn/steer":  # its reply comes after the turn's end
        finish("The first answer.")
        say(id=call["id"], **({"result": {}} if word == "drop-steer" else {"error": {"message": "too late"}}))
    elif "id" in call:
        say(id=call["id"], result={"thread": {"id": "thread"}, "data": []})
