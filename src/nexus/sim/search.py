"""The stand-in's search of issues and pull requests, with the syntax that can widen one."""

import re

from nexus.sim.world import Installation, Post, World

_KINDS = {"issue": "Issue", "pr": "PullRequest"}


def search(world: World, installation: Installation, query: str) -> list[Post]:
    alternatives: list[list[str]] = [[]]
    for word in re.findall(r'"[^"]*"|\S+', query):
        if word == "OR":
            alternatives.append([])
        else:
            alternatives[-1].append(word.lower())
    return [
        thread
        for repo in world.repos.values()
        if repo.is_open_to(installation)
        for thread in repo.threads.values()
        if thread.node_id in world.nodes and any(_matches(thread, words) for words in alternatives)
    ]


def _matches(thread: Post, words: list[str]) -> bool:
    """Several places add up; every other word narrows."""
    text = "\n".join([thread.title, thread.body, *(post.body for post in thread.under("IssueComment"))])
    places, fits = [], []
    for word in words:
        match word.partition(":"):
            case "repo" | "org" | "user", ":", place:
                places.append(place in (thread.repo.full_name.lower(), thread.repo.owner.login.lower()))
            case "is", ":", what:
                fits.append(what == thread.state or _KINDS.get(what) == thread.kind)
            case _:
                fits.append(word.strip('"') in text.lower())
    return all(fits) and (any(places) or not places)
