#!/usr/bin/python3
"""Speaks Claude Code's protocol, and misbehaves as the request's last line says.

That line lists one act for each attempt, such as `crash crash answer`; the last act repeats.
"""

import json
import os
import select
import signal
import sys
import time
from pathlib import Path

HOME = Path.home()
SECRET = "sk-ant-" + "x" * 30


def say(**line):
    print(json.dumps(line), flush=True)


def result(text, **more):
    say(**{"type": "result", "subtype": "success", "is_error": False, "result": text, **more})


def message(role, **block):
    say(type=role, message={"content": [block]})


def hang():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(1000)


def act(name):
    match name.partition("="):
        case "answer", _, _:
            result("Answered.")
        case "crash", _, _:
            print("the runtime aborted", file=sys.stderr, flush=True)
            os.kill(os.getpid(), signal.SIGSEGV)
        case "quit", _, _:
            sys.exit(0)
        case "silence", _, _:
            hang()
        case "answer-and-hang", _, _:
            result("Answered.")
            hang()
        case "long-tool", _, seconds:
            message("assistant", type="tool_use", id="t", name="Bash", input={})
            time.sleep(float(seconds))
            message("user", type="tool_result", tool_use_id="t", content="")
            result("Answered.")
        case "noise", _, megabytes:
            sys.stdout.buffer.write(b"\xff\xfe not JSON\n[1]\n{\n")
            message("user", type="tool_result", content="x" * int(megabytes) * 2**20)
            result("Answered.")
        case "huge-result", _, _:
            result("x" * 70 * 2**20)
        case "unreadable-result", _, _:
            result(7)
        case "dressed-error", _, _:
            result("", is_error=True)
            select.select([sys.stdin], [], [], 30)  # until nexus has begun to end it
            print(f"the real cause, with {SECRET}", file=sys.stderr, flush=True)
        case "dressed-api-error", _, _:
            say(type="assistant", error="unknown", message={"content": []})
            result("API Error: 400 bad request")
        case "overloaded", _, _:
            result("API Error: 529 Overloaded", is_error=True, api_error_status=529)
        case "limit", _, when:
            result(f"You've hit your limit · resets {when} (Pacific/Auckland)", is_error=True)
        case "mention-limits", _, _:
            result("Your code hit the usage limit; it resets 3pm (UTC). Not logged in? Run /login.")
        case "logged-out", _, until if until and Path(until).exists():
            result("Answered.")
        case "logged-out", _, _:
            sys.exit("Not logged in · Please run /login")


for line in sys.stdin:
    prompt = json.loads(line)["message"]["content"]
    with (HOME / "prompts.jsonl").open("a+") as prompts:
        print(json.dumps(prompt), file=prompts)
        prompts.seek(0)
        acts = prompt.rpartition("\n")[2]
        attempt = sum(json.loads(earlier).rpartition("\n")[2] == acts for earlier in prompts)
    say(type="system", subtype="init", session_id="conversation")
    act(acts.split()[:attempt][-1])
