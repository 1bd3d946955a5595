"""What the operator attaches reaches the agent as files, or the reply says that it did not."""

import base64
import json
import re
import struct
import zlib

import pytest

from nexus.actors.session.attachments import MAX_FILE_MB, MAX_FILES
from nexus.policy.attachments import file_name, named_in
from nexus.sim.model import Use
from nexus.sim.server import Reply
from support.harness import BOT, Failing, Gate, instructions, tool
from support.sites import Site

MOVIE = b"\0\0\0\x14ftypqt  a movie"
LIST = "sh: ls /nexus/attachments; touch /nexus/attachments/mine"


def png(shade):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    head, pixels = struct.pack(">IIBBBBB", 8, 8, 8, 0, 0, 0, 0), zlib.compress(bytes([0, *[shade] * 8]) * 8)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def files_named(nexus, worker):
    """The content of each file that the worker's last prompt names, by its address on GitHub."""
    named = re.findall(
        r"- (\S+) is the file /nexus/attachments/(\S+)", instructions(nexus.prompts(worker)[-1])
    )
    return {url: (nexus.state.worker(worker) / "attachments" / name).read_bytes() for url, name in named}


def downloads(nexus):
    return [
        request for request, reply in nexus.github.log if "signature" in request.query and reply.status == 200
    ]


@pytest.mark.parametrize("nexus", [{}, {"enterprise": True}], indirect=True, ids=["dotcom", "enterprise"])
def test_a_private_repos_images_and_videos_arrive_once_and_only_those_of_the_frozen_request(nexus):
    contents = {"a.png": png(1), "b.png": png(2), "c.mov": MOVIE, "quoted.png": png(3), "later.png": png(4)}
    image, tag, movie, quoted, later = (
        nexus.github.storage.attach(nexus.app, *each) for each in contents.items()
    )
    report = nexus.github.storage.attach(nexus.app, "crash report.txt", b"private")
    issue = nexus.start().thread()
    nexus.ask(issue, "nothing attached")
    assert not [request for request, _ in nexus.github.log if b"bodyHTML" in request.body]

    lines = [
        f"![Image]({image})",
        f'<img width="9" src="{tag}" />',
        movie,
        f"> ![x]({quoted})",
        f"[r]({report})",
    ]
    nexus.github.faults.append(fetching := Gate("GET", r"\.git/"))
    nexus.github.faults.append(Failing("GET", f"{image[-36:]}", 503))
    request = nexus.say(issue, "\n\n".join([*lines, LIST, "hold: turn"]))
    nexus.wait(lambda: fetching.reached.is_set() and nexus.marks(request))
    nexus.world.edit(request, nexus.operator, f"{request.body}\n\n![more]({later})")
    fetching.opened.set()
    release = nexus.holding("turn")
    nexus.kill()
    release()
    nexus.start().answered(request)

    answer = nexus.replies(issue)[-1]
    assert files_named(nexus, "app-1") == {image: png(1), tag: png(2), movie: MOVIE}
    assert sorted(re.findall(r"\b[0-9a-f]{12}\.(\w+)", answer)) == ["mov", "png", "png"]
    assert "Read-only file system" in answer
    assert "could not see attachment 4 (` crash_report.txt `): it is gone, or in a private repo" in answer
    assert f"{report} could not be fetched" in nexus.prompts()[-1]
    assert (len(nexus.prompts()), len(downloads(nexus))) == (3, 3)
    assert not any("authorization" in request.headers for request in downloads(nexus))
    assert "signature" not in json.dumps([nexus.events(), nexus.prompts()])


def test_downloads_keep_to_their_limits_and_to_githubs_hosts(nexus, tmp_path):
    repo, largest = nexus.watch("Operator/open", private=False), bytes(MAX_FILE_MB * 10**6 - 10)
    contents = {"../notes.txt": b"notes", "huge.zip": largest + bytes(11), "away.log": b"", "login.log": b""}
    contents |= {
        "loop.log": b"",
        "dropped.log": b"",
        "one.zip": largest,
        "two.zip": largest,
        "three.txt": bytes(16),
    }
    contents |= {"last.png": b"<svg/>", "beyond.txt": b""}
    urls = [
        nexus.github.storage.attach(repo, name.replace("/", "\\"), each) for name, each in contents.items()
    ]
    assert len(urls) == MAX_FILES + 1
    with Site(tmp_path) as elsewhere:
        for name, to in {"away": f"{elsewhere.url}/", "login": "/login?return_to=x", "loop": urls[4]}.items():
            nexus.github.faults.append(Failing("GET", f"{name}.log", Reply(302, b"", {"Location": to}), 99))
        nexus.github.faults.append(Failing("GET", "dropped.log", None, 99))
        issue = nexus.start().thread(repo)
        answer = nexus.ask(
            issue, *(f"[file]({url})" for url in urls), f"![not GitHub's]({elsewhere.url}/a.png)"
        )
    assert elsewhere.log == []
    assert list(files_named(nexus, "open-1")) == [urls[0], urls[6], urls[7], urls[9]]
    causes = dict(re.findall(r"could not see attachment (\d+) \(.*?\): (.*)\.", answer))
    assert causes == {
        "2": "it is larger than 25 MB",
        "3": "it lies on a host that is not GitHub's",
        "4": "GitHub serves it only to someone who is signed in",
        "5": "GitHub redirected too often",
        "6": "the connection to GitHub failed",
        "9": "together the attachments are larger than 50 MB",
    }
    assert "Only the first 10 of the 11 attachments" in answer


def test_claude_code_shows_the_model_an_attached_image(nexus, model):
    url = nexus.github.storage.attach(nexus.app, "screen.png", png(9))
    path = f"/nexus/attachments/{file_name(named_in(url, nexus.github.url)[0], png(9))}"
    model.scripts = {"what is this": [Use("Read", {"file_path": path}), "A grey square."]}
    nexus.start()
    nexus.answered(
        nexus.world.open_issue(nexus.app, nexus.operator, f"{BOT} what is this", f"![Image]({url})")
    )
    first, second = (json.dumps(call.json()["messages"]) for call in model.calls[-2:])
    assert path in first
    assert base64.b64encode(png(9)).decode() in second


def test_they_come_with_a_retry_from_the_operators_earlier_posts_and_through_the_coordinator(nexus):
    attach, world = nexus.github.storage.attach, nexus.world
    opening, aside, theirs = (attach(nexus.app, "a.png", png(shade)) for shade in range(3))
    issue = world.open_issue(nexus.start().app, nexus.operator, "It breaks", f"![a]({opening})")
    world.comment(issue, nexus.colleague, f"![a]({theirs})")
    world.comment(issue, nexus.operator, f'<img width="9" src="{aside}" />')
    nexus.ask(issue, "fix what the screenshots show")
    assert files_named(nexus, "app-1") == {opening: png(0), aside: png(1)}
    nexus.ask(issue, f"![a]({(failed := attach(nexus.app, 'a.png', png(3)))})", "exit: 1")
    nexus.ask(issue, "try again")
    assert files_named(nexus, "app-1") == {failed: png(3)}

    first = attach(nexus.control, "a.png", png(4))
    nexus.ask(nexus.overview, f"![a]({first})", "as coordinator: " + tool("ask", question="Now?"))
    nexus.ask(nexus.overview, "as coordinator: " + tool("spawn_worker", name="looker", brief="Look."))
    nexus.told(nexus.tracking("looker"), "did:")
    assert files_named(nexus, "looker") == {first: png(4)}
