"""Files that GitHub serves outside its API: attachments and the logs of jobs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from string import punctuation
from urllib.parse import quote, urljoin, urlsplit

from nexus.github.client import READ_SECONDS, REDIRECTS, Client
from nexus.github.endpoints import Endpoints
from nexus.github.errors import GitHubError
from nexus.net.client import HttpClient, NetworkError, Response, Streamed

_MAX_HOPS = 5
_HEADERS = {"user-agent": "nexus-supervisor", "accept": "*/*"}


class NotServed(GitHubError):
    """Its message never holds an address, since that may be signed."""

    def __init__(self, message: str, status: int | None = None, is_passing: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.is_passing = is_passing


@asynccontextmanager
async def download(client: Client, url: str) -> AsyncIterator[Streamed]:
    """Without any credential, and from GitHub's own hosts only, however it is redirected."""
    for _ in range(_MAX_HOPS):
        client.tokens.check_standing()
        async with _get(client.endpoints, url) as response:
            if response.status == 200:
                yield response
                return
            url = _next_hop(url, response)
    raise NotServed("GitHub redirected too often")


async def storage_address(client: Client, installation: int, path: str) -> str:
    """Where a REST `path` redirects to, which is no place for the token."""
    response = await client.request(installation, "GET", path, follows=False)
    return _next_hop(client.endpoints.rest + path, response)


@asynccontextmanager
async def _get(endpoints: Endpoints, url: str) -> AsyncIterator[Streamed]:
    url = quote(url, safe=punctuation, errors="replace")
    if not endpoints.serves_files(url):
        raise NotServed("it lies on a host that is not GitHub's")
    try:
        async with (
            HttpClient(url, READ_SECONDS) as http,
            http.stream(url, _HEADERS, None) as response,
        ):
            yield response
    except NetworkError:
        raise NotServed("the connection to GitHub failed", is_passing=True) from None


def _next_hop(url: str, response: Response | Streamed) -> str:
    if response.status not in REDIRECTS or "location" not in response.headers:
        raise NotServed(f"GitHub answered {response.status}", response.status, response.status >= 500)
    try:
        url = urljoin(url, response.headers["location"])
    except ValueError:
        raise NotServed("GitHub redirected to no valid address") from None
    if urlsplit(url).path == "/login":  # whose page would pass for the file
        raise NotServed("GitHub serves it only to someone who is signed in")
    return url
