"""Where a worker may connect, what a model call may ask for, and the commands that grant."""

import pytest

from nexus.policy import commands, hosts
from nexus.policy.hosts import Place
from nexus.policy.inference import messages_reach_out, responses_reach_out
from nexus.policy.pacing import Allowance


@pytest.mark.parametrize(
    ("typed", "entry"),
    [
        ("Example.ORG.", "example.org"),
        ("https://example.org:8443/", "example.org:8443"),
        ("*.example.org", "*.example.org"),
        ("bücher.example", "xn--bcher-kva.example"),
        ("fd00:0::1", "[fd00::1]"),
        ("[::ffff:10.0.0.5]:80", "10.0.0.5:80"),
    ],
)
def test_an_entry_as_people_type_it(typed, entry):
    assert hosts.entry(typed) == entry


@pytest.mark.parametrize(
    "typed",
    [
        "",
        "*",
        "*.org",
        "a b",
        "a.org:0",
        "a.org:99999",
        "u@a.org",
        "a..b",
        "10.0.0.0/8",
        "https://a.org/only/this",
    ],
)
def test_what_is_no_entry(typed):
    with pytest.raises(ValueError, match="should look like"):
        hosts.entry(typed)


def test_a_pasted_password_is_not_quoted_back():
    with pytest.raises(ValueError, match=r"has `a\.org/simple`"):
        hosts.entry("https://me:secret@a.org/simple")


def test_only_the_listed_match():
    entries = {"a.org", "*.b.org", "c.org:443"}
    listed = ["a.org:22", "x.b.org:443", "y.x.b.org:80", "C.org.:443"]
    others = ["x.a.org:443", "xa.org:443", "a.org.x:443", "b.org:443", "xb.org:443", "c.org:80"]
    assert [each for each in listed + others if hosts.is_listed(hosts.place(each), entries)] == listed


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.2", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1"),
        *(
            "224.0.0.1",
            "255.255.255.255",
            "[::1]",
            "[::]",
            "[fe80::1]",
            "[fd00::1]",
            "[fec0::1]",
            "[ff02::1]",
        ),
        *("[::ffff:127.0.0.1]", "[64:ff9b::a00:1]", "[2002:a00:1::]", "[::a00:1]"),
    ],
)
def test_an_address_that_is_not_public_must_be_listed_itself(address):
    resolved = hosts.place(f"{address}:443")
    assert not hosts.may_connect(resolved, {"a.org", hosts.entry(f"{address}:80")})
    assert hosts.may_connect(resolved, {hosts.entry(address)})


@pytest.mark.parametrize("address", ["1.2.3.4", "2a00::1", "64:ff9b::102:304"])
def test_a_public_address_need_not_be(address):
    assert hosts.may_connect(Place(address, 443), ())


def said(*blocks):
    return {"messages": [{"role": "user", "content": list(blocks)}]}


URL_IMAGE = {"type": "image", "source": {"type": "url", "url": "https://elsewhere.example"}}


@pytest.mark.parametrize(
    "call",
    [
        *(
            {"tools": [{"type": kind}]}
            for kind in ("web_fetch_1", "web_search_1", "code_execution_1", "new_1")
        ),
        {"tools": {"type": "web_fetch_1"}},
        {"mcp_servers": [{"url": "https://elsewhere.example"}]},
        {"container": "id"},
        said(URL_IMAGE),
        said({"type": "document", "source": {"type": "file", "file_id": "another's"}}),
        said(
            {
                "type": "tool_result",
                "content": [{"type": "document", "source": {"type": "content", "content": [URL_IMAGE]}}],
            }
        ),
        {"system": [URL_IMAGE]},
    ],
)
def test_a_call_that_would_reach_out(call):
    assert messages_reach_out(call)


def test_a_call_that_only_speaks_of_it():
    tools = [
        {"name": "web_fetch", "input_schema": {"properties": {"source": {"type": "url"}}}},
        {"type": "bash_1"},
    ]
    inline = {"type": "image", "source": {"type": "base64", "data": ""}}
    assert (
        messages_reach_out(
            {"tools": tools, "mcp_servers": [], **said(inline, {"type": "tool_use", "input": URL_IMAGE})}
        )
        is None
    )


SEARCH = {"type": "web_search"}


@pytest.mark.parametrize(
    "call",
    [
        *({"tools": [{"type": kind}]} for kind in ("web_search_preview", "mcp", "code_interpreter", "shell")),
        {"tools": [{"type": "file_search"}]},
        {"tools": [{"type": "namespace", "tools": [{"type": "image_generation"}]}]},
        {"input": [{"type": "additional_tools", "tools": [{"type": "new_kind"}]}]},
        {"tool_choice": SEARCH},
        *(
            {"input": [{"role": "user", "content": [{"type": "input_file", key: value}]}]}
            for key, value in (
                ("file_url", "https://example.org/a"),
                ("image_url", "https://example.org/a"),
                ("image_url", {"url": "https://example.org/a"}),
                ("file_id", "file-1"),
            )
        ),
        {"prompt": {"id": "stored"}},
        {"previous_response_id": "another"},
        {"conversation": "another"},
        {"background": True},
    ],
    ids=str,
)
def test_a_call_to_openai_that_reaches_out(call):
    assert responses_reach_out(call)


def test_a_call_to_openai_that_only_speaks_of_it():
    fetch = {"type": "function", "name": "fetch", "parameters": {"properties": {"url": {}, "tools": SEARCH}}}
    content = [
        {"type": "input_image", "image_url": "data:image/png;base64,AA=="},
        {"type": "input_text", "text": "https://example.org"},
    ]
    call = {"tools": [{"type": "namespace", "tools": [fetch]}], "input": [{"content": content}]}
    assert responses_reach_out(call | {"background": False, "previous_response_id": None}) is None


def test_an_allowance_runs_out_and_fills_again():
    allowance = Allowance(at_once=4, a_second=2)
    assert [allowance.take(now) for now in [0] * 5 + [1] * 3 + [1000] * 5] == [
        *(True, True, True, True, False),
        *(True, True, False),
        *(True, True, True, True, False),
    ]


@pytest.mark.parametrize(
    ("body", "command", "text"),
    [
        ("/Approve K7m2qx.", "approve k7m2qx", ""),
        (
            "@bot /approve `k7m2qx`, and b2cdef please\r\n\r\n> /approve c3defg",
            "approve k7m2qx b2cdef",
            "",
        ),
        ("/approve k7m2qx but fix the typo", "approve", ""),
        ("/approve", "approve", ""),
        ("/reject k7m2qx: too rude\nand too long", "reject k7m2qx", "too rude\nand too long"),
        ("/reject k7m2qx b2cdef, thanks", "reject k7m2qx b2cdef", ""),
        ("/allow now.sh, https://Example.org/ and *.b.org.", "allow now.sh example.org *.b.org", ""),
        ("/reject k7m2qx base64 is wrong", "reject k7m2qx", "base64 is wrong"),
        ("/allow [::1]:80", "allow [::1]:80", ""),
        ("/allow users to log in", "allow", ""),
    ],
)
def test_grants_as_people_type_them(body, command, text):
    parsed = commands.parse(body, "bot")
    assert (parsed.commands, parsed.text) == ((command,), text)


@pytest.mark.parametrize(
    "body", ["> /approve k7m2qx", "`/approve k7m2qx`", "```\n/allow a.org\n```", "No\n/approve k7m2qx"]
)
def test_a_quoted_grant_is_none(body):
    assert commands.parse(body, "bot").commands == ()
