"""From GitHub's payloads to candidates."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from nexus.github.payloads import Dated, Issue, IssueComment, Note, Post, Review, seconds
from nexus.model import Candidate, Data, Kind, Repo, Subject, Thread
from nexus.policy.eligibility import digest


def of_thread(repo: Repo, issue: Issue) -> Candidate:
    kind = Kind.ISSUE if issue.pull_request is None else Kind.PULL_REQUEST
    return _candidate(repo, issue, kind, issue, issue.created_at, issue.title)


def of_comment(repo: Repo, issue: Issue, comment: IssueComment) -> Candidate:
    return _candidate(repo, issue, Kind.COMMENT, comment, comment.created_at)


def of_reviews(
    repo: Repo, pull: Issue, reviews: Sequence[Review], notes: Sequence[Note]
) -> Iterator[Candidate]:
    """The submitted ones among `reviews`, and their notes. A note is published when its review is."""
    submitted = {
        review.id: (review.node_id, review.submitted_at) for review in reviews if review.submitted_at
    }
    for review in reviews:
        if review.submitted_at:
            yield _candidate(repo, pull, Kind.REVIEW, review, review.submitted_at)
    for note in notes:
        if note.pull_request_review_id is None:
            unit, published = note.node_id, note.created_at
        elif note.pull_request_review_id in submitted:
            unit, published = submitted[note.pull_request_review_id]
        else:
            continue
        place = (
            note.place if note.in_reply_to_id is None else f"{note.place}, in reply to {note.in_reply_to_id}"
        )
        where = Data(f"the place of inline comment {note.id}", f"{place}\n{note.diff_hunk}")
        candidate = _candidate(repo, pull, Kind.NOTE, note, published)
        subject = replace(candidate.subject, replies_to=note.in_reply_to_id)
        yield replace(candidate, subject=subject, unit=unit, surroundings=(where,))


def _candidate(
    repo: Repo, issue: Issue, kind: Kind, post: Post, published: datetime, title: str = ""
) -> Candidate:
    app = post.performed_via_github_app
    may_stop = kind is Kind.COMMENT and "/stop" in (post.body or "").lower()
    is_unedited = isinstance(post, Dated) and post.updated_at == post.created_at
    return Candidate(
        subject=Subject(kind, post.id, post.node_id),
        thread=Thread(repo.id, issue.number),
        thread_node_id=issue.node_id,
        on_pull_request=issue.pull_request is not None,
        thread_author_id=issue.author_id,
        unit=post.node_id,
        author_id=post.author_id,
        via_app=app.slug if app else None,
        published=seconds(published),
        digest=digest(title, post.body or ""),
        body_digest=digest(post.body or ""),
        url=post.html_url,
        may_stop=may_stop,
        unedited_body=post.body if may_stop and is_unedited else None,
    )
