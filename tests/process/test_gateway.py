"""The gateway as a worker's own program meets it."""

import json
import shlex

CLIENT = """
import http.client, json, os, sys
for method, path, body in json.loads(sys.argv[1]):
    connection = http.client.HTTPConnection(os.environ["NEXUS_GATEWAY"][7:])
    connection.request(method, path, body)
    response = connection.getresponse()
    print("REPLY", json.dumps([response.status, response.read().decode()]))
"""


def call(method, **params):
    return "POST", "/mcp", json.dumps({"jsonrpc": "2.0", "id": 7, "method": method, "params": params})


def exchange(nexus, *requests):
    line = f"sh: python3 -c {shlex.quote(f'exec({CLIENT!r})')} {shlex.quote(json.dumps(requests))}"
    answer = nexus.ask(nexus.thread(nexus.control), line)
    return [json.loads(line.partition("REPLY ")[2]) for line in answer.split("\n") if "REPLY " in line]


def test_mcp_and_its_errors(nexus):
    nexus.start()
    initialized, listed, no_method, no_tool, *rest = exchange(
        nexus,
        call("initialize", protocolVersion="2025-11-25"),
        call("tools/list"),
        call("resources/list"),
        call("tools/call", name="merge"),
        ("POST", "/mcp", '{"jsonrpc": "2.0", "method": "notifications/initialized"}'),
        ("POST", "/mcp", "{broken"),
        ("POST", "/mcp", '{"id": 1, "method": "ping", "params": {"a": ' + "[" * 9000 + "]" * 9000 + "}}"),
        ("GET", "/mcp", None),
        ("POST", "/v1/messages", "{}"),  # a `command` agent has no model behind its gateway
    )
    assert json.loads(initialized[1])["result"]["protocolVersion"] == "2025-11-25"
    tools = {tool["name"]: tool["inputSchema"] for tool in json.loads(listed[1])["result"]["tools"]}
    assert {name: schema["required"] for name, schema in tools.items()}.items() >= {
        "comment": ["body"],
        "create_issue": ["title", "body"],
        "upload": ["path"],
        "open_pull_request": ["title", "body"],
    }.items()
    assert [json.loads(body)["error"]["code"] for _, body in (no_method, no_tool)] == [-32601, -32602]
    assert [status for status, _ in rest] == [202, 400, 400, 405, 404]


def test_garbage_and_huge_requests_harm_nothing(nexus):
    nexus.start()
    send = (
        'sh: python3 -c "import os, socket; '
        "s = socket.create_connection(os.environ['NEXUS_GATEWAY'][7:].split(':')); "
        's.sendall({}); print(s.recv(12).decode())"'
    )
    huge = r"b'POST /mcp HTTP/1.1\r\nHost: x\r\nContent-Length: 99999999\r\n\r\n' + bytes(2**25 + 1)"
    answer = nexus.ask(
        nexus.thread(nexus.control), send.format(r"b'\xff nonsense\r\n\r\n'"), send.format(huge)
    )
    assert answer.startswith("did: HTTP/1.1 400\nHTTP/1.1 413")
