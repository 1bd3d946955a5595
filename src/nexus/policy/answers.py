"""A turn's answer as comments: one for each review thread, and none that the operator does not need."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from nexus import texts
from nexus.model import Comment, Data, Question, Request
from nexus.policy import replies
from nexus.policy.defusing import disowned
from nexus.policy.markdown import sealed

_SILENCE = re.compile(rf"(?m)^[*`]*{texts.SILENT}[.*` ]*$")
_SECTION = re.compile(r"(?mi)^[#* ]*\[inline comment (\d{1,20})\][*:]*[ \t]*")


def question(operator: str, worker: str, text: str, options: Sequence[str]) -> str:
    numbers = ", ".join(f"`{number}`" for number in range(1, len(options) + 1))
    ending = texts.PICK_ONE.format(numbers=numbers) if options else texts.REPLY_HERE
    opening = texts.ASKS.format(operator=operator, worker=worker)
    return "\n\n".join(filter(None, [opening, sealed(text), _numbered(options), ending]))


def as_data(source: str, asked: Question) -> Data:
    return Data(source, f"{asked.text}\n{_numbered(asked.options)}".strip())


def _numbered(options: Sequence[str]) -> str:
    return "\n".join(f"{number}. {option}" for number, option in enumerate(options, 1))


def spoken(text: str) -> str:
    """Less the line with which an agent says that it has nothing to add."""
    return _SILENCE.sub("", text).strip()


def with_summary(summary: str, text: str) -> str:
    """The agent's own last words are kept, unless they only repeat its report's summary."""
    if text in summary:
        return summary
    return text if summary in text else f"{sealed(summary)}\n\n{text}"


def comments(worker: str, request: Request, parts: Sequence[str], checked: Sequence[str]) -> list[Comment]:
    threads = {each.id: each.replies_to or each.id for each in request.notes}
    has_summary = len(threads) < len(request.subjects)
    placed: list[tuple[int | None, str]] = [(None, part) for part in parts]
    if len(set(threads.values())) == 1 and not has_summary:
        (only,) = set(threads.values())
        placed = [(only, _SECTION.sub("", part).strip() or texts.NO_ANSWER) for part in parts]
    elif threads and len(parts) == 1:
        placed = _by_thread(parts[0], threads) or placed
    *earlier, (last, text) = placed
    signed = replies.signed(worker, text, checked)
    if request.addressee and not checked:  # it would pass for the words of that thread's own worker
        signed += f"\n\n{texts.FINDINGS.format(worker=worker).strip()}"
    return [Comment(body, replies_to=thread) for thread, body in [*earlier, (last, signed)]]


def _by_thread(text: str, threads: Mapping[int, int]) -> list[tuple[int | None, str]]:
    """What is for no review thread comes last, with nexus's findings."""
    sections: defaultdict[int | None, list[str]] = defaultdict(list)
    thread, start = None, 0
    for found in _SECTION.finditer(text):
        if int(found[1]) in threads:
            sections[thread].append(text[start : found.start()])
            thread, start = threads[int(found[1])], found.end()
    sections[thread].append(text[start:])
    sections[None] = sections.pop(None)
    joined = {thread: "\n\n".join(map(str.strip, found)).strip() for thread, found in sections.items()}
    return [(thread, sealed(body)) for thread, body in joined.items() if body]


def tracking_issue(worker: str, project: str | None, request: Request) -> tuple[str, str]:
    """Its title and body."""
    brief = disowned(request.brief or "")
    gist = " ".join(brief.split())
    title = f"{worker}: {gist if len(gist) <= 70 else gist[:69] + '…'}"
    body = texts.TRACKING_ISSUE.format(
        worker=worker,
        project=texts.ON_PROJECT.format(project=project) if project else "",
        source=request.url or texts.FROM_TERMINAL,
        request=_quoted(request.text),
        brief=_quoted(brief),
    )
    return title, body


def _quoted(text: str) -> str:
    return "\n".join(f"> {line}" for line in sealed(text[:20_000]).splitlines())
