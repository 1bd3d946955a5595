"""Ask the running daemon."""

import socket
from typing import Any

import msgspec

from nexus.messages import PROTOCOL, Ask
from nexus.paths import Exit, Fatal, StateFolder


def ask(question: Ask, state: StateFolder | None = None, seconds: float = 60) -> Any:
    state = state or StateFolder()
    try:
        with socket.socket(socket.AF_UNIX) as connection, state.socket_address() as address:
            connection.settimeout(seconds)
            connection.connect(address)
            connection.sendall(msgspec.json.encode(question) + b"\n")
            with connection.makefile("rb") as stream:
                line = stream.readline()
    except (FileNotFoundError, ConnectionRefusedError, NotADirectoryError):
        message = f"the daemon is not running on {state.root}; start it with `nexus-supervisor`"
        raise Fatal(message, Exit.RUNNING_OR_NOT) from None
    except OSError as error:
        raise Fatal(f"the daemon on {state.root} cannot be asked: {error}") from None
    except UnicodeEncodeError:
        raise Fatal("that is not UTF-8 text", Exit.BAD_CONFIG) from None
    if not line.endswith(b"\n"):
        raise Fatal("the daemon hung up before it answered")
    reply = msgspec.json.decode(line)
    if reply.get("protocol") != PROTOCOL:
        raise Fatal("the running daemon is another version of nexus; restart `nexus-supervisor`")
    if "error" in reply:
        raise Fatal(reply["error"], Exit(reply.get("code", Exit.FAILED)))
    return reply["result"]
