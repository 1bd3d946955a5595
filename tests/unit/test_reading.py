"""The decisions behind look-ups and attachments."""

import os
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nexus import texts
from nexus.actors.session import access, attachments, shelf
from nexus.actors.session.access import Access
from nexus.actors.session.wishes import Refusal
from nexus.github.endpoints import Endpoints
from nexus.model import Directive, Repo, Request, Thread
from nexus.policy.attachments import Attachment, file_name, named_in, signed_addresses
from nexus.policy.excerpts import MAX_SOURCE_BYTES, Excerpt, Piece, render
from nexus.policy.reading import Reach, search_terms
from nexus.sim.server import Reply, Server
from support.harness import Gate

WEB, SERVER = "https://github.com", "https://git.corp.example"
GUID = "0a1b2c3d-0000-4000-8000-123456789abc"
ASSET = f"{WEB}/user-attachments/assets/{GUID}"


def test_a_query_is_only_words():
    assert search_terms('"out of memory" OR repo:a/b -x ("') == '"out of memory" "OR" "repo a/b" "-x"'


@given(st.text('ab :"\\()\nOR'))
def test_no_query_leaves_its_quotes(query):
    parts = search_terms(query).split('"')
    assert len(parts) % 2 == 1
    assert set(parts[::2]) <= {"", " "}
    assert not {":", "\\"} & set("".join(parts))


def test_a_secret_is_cleaned_though_it_is_split_by_what_is_invisible_or_by_the_cut():
    pieces = [
        Piece("SECRET", markdown="SEC\u200bRET SEC<!-- -->RET"),
        Piece("log", log=f"SECRET{'x' * 7997}"),
    ]
    assert "RET" not in render(Excerpt("it", pieces), lambda text: text.replace("SECRET", "***"), "f00")


def test_posts_that_show_as_nothing_are_not_read_without_end():
    hidden = f"<!--{'x' * (MAX_SOURCE_BYTES // 4 - 7)}-->"
    result = render(Excerpt("it", [Piece(f"post {n}", markdown=hidden) for n in range(300)]), str, "f00")
    assert texts.DATA_OMITTED.format(count=295) in result
    assert "post 299" in result


@pytest.mark.parametrize(
    ("public", "shown", "thread", "is_allowed"),
    [
        (set(), False, Thread(1, 5), True),
        (set(), False, Thread(1, 6), False),
        (set(), False, Thread(2, 6), True),
        (set(), False, Thread(3, 9), True),
        ({2}, False, Thread(3, 9), False),
        ({2}, True, Thread(3, 9), False),
        ({2}, False, Thread(1, 5), False),
        ({2}, True, Thread(1, 5), True),
        ({1}, True, Thread(2, 6), False),
    ],
)
def test_nothing_private_for_a_worker_with_a_public_thread_or_project(
    monkeypatch, public, shown, thread, is_allowed
):
    async def locate(_, repo):
        return repo, SimpleNamespace(private=repo.id not in public)

    monkeypatch.setattr(access, "locate", locate)
    home, project, asked_in = known = tuple(Repo(id, f"o/r{id}", 7, False, 0) for id in (1, 2, 3))
    reach = Reach(frozenset({2}), frozenset({Thread(1, 5), Thread(3, 9)}), Thread(1, 5) if shown else None)
    attempt = Access(reach, home, project, asked_in, 9, known, False).open, None, f"O/r{thread.repo_id}"
    if is_allowed:
        assert anyio.run(*attempt, thread.number).id == thread.repo_id
    else:
        with pytest.raises(Refusal, match=texts.NOT_READABLE):
            anyio.run(*attempt, thread.number)


@pytest.mark.parametrize(
    ("web", "url"),
    [
        (WEB, ASSET),
        (WEB, f"{WEB}/o/r/assets/12/{GUID}"),
        (WEB, f"{WEB}/user-attachments/files/12/log.(1).txt"),
        (WEB, f"{WEB}/o/r/files/12/log.txt"),
        (WEB, f"https://user-images.githubusercontent.com/1/2-{GUID}.mp4"),
        (SERVER, f"{SERVER}/storage/user/5/files/{GUID}"),
        (SERVER, f"https://media.git.corp.example/user/5/files/{GUID}"),
    ],
)
def test_every_form_of_address_is_found_however_it_is_written(web, url):
    for form in (
        "![a]({})",
        '[a]({} "b")',
        "<img src='{}'>",
        "See {}.",
        "<{}>",
        "![a][b]\n\n[b]: {}",
        "{0} {0}",
    ):
        assert [found.url for found in named_in(form.format(url), web)] == [url], form
    for form in ("`{}`", "```\n{}\n```", "> {}", "<!-- {} -->"):
        assert named_in(form.format(url), web) == [], form
    assert named_in(url, SERVER if web == WEB else WEB) == []


def test_only_githubs_own_signed_address_stands_for_an_attachment():
    signed = f"https://private-user-images.githubusercontent.com/1/2-{GUID}.png?jwt=a&b"
    planted = [f"{WEB}/o/r/raw/main/1/2-{GUID}.png?x", f"https://example.com/1/2-{GUID}.png?x"]
    html = "".join(f'<img src="{url}">' for url in [*planted, signed.replace("&", "&amp;")])
    assert signed_addresses(html, WEB) == {GUID: signed}


def test_file_names_are_plain_and_fit_their_content():
    def name(given, content=b"text"):
        return file_name(named_in(f"{WEB}/user-attachments/files/1/{given}", WEB)[0], content)[12:]

    assert name("..%2F..%2F%0Aa%20b.txt") == "-____a_b.txt"
    assert (name("a.PDF", b"%PDF-1"), name("a.txt", b"\xff\xd8\xff")) == ("-a.PDF", "-a.txt.jpg")
    assert len(name("a" * 999)) < 100


@pytest.mark.parametrize(
    ("url", "is_allowed"),
    [
        ("https://objects.githubusercontent.com/x", True),
        ("https://github-production-user-asset-6210df.s3.amazonaws.com/x", True),
        ("https://productionresultssa12.blob.core.windows.net/x", True),
        ("https://api.github.com/x", True),
        ("https://github-production-user-asset-000000.s3.amazonaws.com/x", False),
        ("https://camo.githubusercontent.com/x", False),
        ("http://github.com/x", False),
        ("https://github.com:8443/x", False),
        ("https://github.com@example.com/x", False),
        ("https://github.com.example.com/x", False),
        ("https://notgithub.com/x", False),
    ],
)
def test_downloads_go_only_to_the_configured_servers_hosts(url, is_allowed):
    assert Endpoints.from_api_url("https://api.github.com").serves_files(url) is is_allowed
    assert not Endpoints.from_api_url(f"{SERVER}/api/v3").serves_files(url)


def test_the_oldest_files_make_room(tmp_path, monkeypatch):
    monkeypatch.setattr(shelf, "MAX_FOLDER_BYTES", 10)
    first, second, third = (Attachment(f"{WEB}/{number}") for number in range(3))
    for attachment in (first, second):
        os.utime(tmp_path / shelf.put(tmp_path, attachment, b"four"), (1, 1))
    assert shelf.find(tmp_path, first) == (f"{first.stem}.bin", 4)
    shelf.put(tmp_path, third, b"four")
    assert [bool(shelf.find(tmp_path, each)) for each in (first, second, third)] == [True, False, True]


def test_a_download_that_hangs_is_given_up_and_told_of(tmp_path, monkeypatch):
    class Empty(Server):
        def answer(self, request):
            return Reply(200)

    monkeypatch.setattr(attachments, "MAX_SECONDS", 0.3)
    with Empty() as server:
        server.faults.append(hang := Gate("GET", ""))
        wiring, workspace = AsyncMock(), Mock()
        wiring.github, workspace.sandbox.attachments = (
            Mock(endpoints=Endpoints.from_api_url(server.url)),
            tmp_path,
        )
        directive = Directive(1, Thread(1, 1), Request(ASSET.replace(WEB, server.url)), "worker", 0, False)
        attached = anyio.run(attachments.fetch, wiring, workspace, directive, [(directive.request.text, [])])
        hang.opened.set()
    assert attached.for_operator == ("The agent could not see attachment 1: fetching took more than 0.3 s.",)
    assert list(tmp_path.iterdir()) == []
