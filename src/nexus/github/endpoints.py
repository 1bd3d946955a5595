"""The GraphQL and git addresses that follow from a REST address."""

from typing import Self
from urllib.parse import urlsplit

from msgspec import Struct


class Endpoints(Struct, frozen=True):
    rest: str
    graphql: str
    web: str

    @classmethod
    def from_api_url(cls, api_url: str) -> Self:
        if api_url.endswith("/api/v3"):
            web = api_url.removesuffix("/api/v3")
            return cls(api_url, f"{web}/api/graphql", web)
        return cls(api_url, f"{api_url}/graphql", api_url.replace("://api.", "://", 1))

    @property
    def host(self) -> str:
        return urlsplit(self.web).hostname or ""

    def git_url(self, repo: str) -> str:
        return f"{self.web}/{repo}.git"

    def is_ours(self, url: str) -> bool:
        """Whether a link or redirect may be followed with our token."""
        return urlsplit(url)[:2] == urlsplit(self.rest)[:2]
