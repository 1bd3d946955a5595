"""Files that GitHub serves outside its API: attachments and the logs of jobs."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from string import punctuation
from urllib.parse import quote, urljoin, urlsplit

from nexus.github.client import READ_SECONDS, Client
from nexus.github.endpoints import Endpoints
from nexus.github.errors import GitHubError, Limit, RateLimited, decipher
from nexus.net.client import HttpClient, NetworkError, Streamed

_MAX_HOPS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_LIMITS: tuple[Limit, ...] = ("REST", "secondary")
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
        async with _get(client.endpoints, url, {}) as response:
            if response.status == 200:
                yield response
                return
            url = _next_hop(url, response)
    raise NotServed("GitHub redirected too often")


async def storage_address(client: Client, installation: int, path: str) -> str:
    """Where a REST `path` redirects to. `Client` would refuse that address, or take its token there."""
    client.gate.check(installation, _LIMITS)
    url, token = client.endpoints.rest + path, await client.tokens.get(installation)
    async with _get(client.endpoints, url, {"authorization": f"Bearer {token.value}"}) as response:
        if response.status < 400:
            return _next_hop(url, response)
        body = await anext(response.chunks, b"")
    error = decipher(response.status, response.headers, body, client.clock.now())
    if isinstance(error, RateLimited):
        await client.gate.close(installation, error)
    assert error
    raise error


@asynccontextmanager
async def _get(endpoints: Endpoints, url: str, headers: Mapping[str, str]) -> AsyncIterator[Streamed]:
    url = quote(url, safe=punctuation, errors="replace")
    if not endpoints.serves_files(url):
        raise NotServed("it lies on a host that is not GitHub's")
    try:
        async with (
            HttpClient(url, READ_SECONDS) as http,
            http.stream(url, {**_HEADERS, **headers}, None) as response,
        ):
            yield response
    except NetworkError:
        raise NotServed("the connection to GitHub failed", is_passing=True) from None


def _next_hop(url: str, response: Streamed) -> str:
    if response.status not in _REDIRECTS or "location" not in response.headers:
        raise NotServed(f"GitHub answered {response.status}", response.status, response.status >= 500)
    try:
        url = urljoin(url, response.headers["location"])
    except ValueError:
        raise NotServed("GitHub redirected to no valid address") from None
    if urlsplit(url).path == "/login":  # whose page would pass for the file
        raise NotServed("GitHub serves it only to someone who is signed in")
    return url
