"""What a worker may read on GitHub, and what it may ask GitHub's search."""

import re

from msgspec import Struct

from nexus.model import Thread

REPO_NAME = re.compile(r"[\w-]{1,100}/(?!\.\.?$)[\w.-]{1,100}", re.A)
_TERM = re.compile(r'"([^"]*)"|(\S+)')
_SYNTAX = re.compile(r'["\\:()\x00-\x1f]')


class Reach(Struct, frozen=True):
    """The private things within a worker's scope."""

    repo_ids: frozenset[int]
    threads: frozenset[Thread]
    # The thread that its prompts come from, if its public writes all wait for approval anyway.
    already_shown: Thread | None = None

    def covers(self, repo_id: int, number: int | None) -> bool:
        """Without a number, the whole repo is meant."""
        return repo_id in self.repo_ids or (number is not None and Thread(repo_id, number) in self.threads)


def search_terms(query: str) -> str:
    """Each word or phrase in quotes of its own, where GitHub sees neither a qualifier nor an operator."""
    terms = (" ".join(_SYNTAX.sub(" ", phrase or word).split()) for phrase, word in _TERM.findall(query))
    return " ".join(f'"{term}"' for term in terms if re.search(r"\w", term))
