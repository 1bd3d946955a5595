"""What the client says of a failure decides whether a write is sent again."""

import socket

import pytest

from nexus.net.client import HttpClient, NetworkError
from support.harness import Failing
from support.sites import Site, company_proxy

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def failure(url, method="POST"):
    async with HttpClient(url, read_seconds=0.2) as http:
        with pytest.raises(NetworkError) as caught:
            await http.request(method, url, {}, b"{}")
    return caught.value


async def test_a_refused_connection_sent_nothing():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert not (await failure(f"http://127.0.0.1:{unused.getsockname()[1]}/")).maybe_sent


async def test_a_post_that_is_dropped_on_a_used_connection_may_have_landed_and_is_not_repeated(tmp_path):
    with Site(tmp_path) as site:
        async with HttpClient(site.url, 5) as http:
            assert (await http.request("POST", site.url, {}, b"{}")).body.startswith(b"SITE")
            site.faults.append(Failing("POST", "/", None, after=True))
            with pytest.raises(NetworkError) as caught:
                await http.request("POST", site.url, {}, b"{}")
        assert (caught.value.maybe_sent, len(site.log)) == (True, 2)


async def test_a_silent_server_times_out(tmp_path):
    with Site(tmp_path) as site:
        error = await failure(f"{site.url}/hangs")
    assert (error.maybe_sent, error.timed_out) == (True, True)


async def test_tls_is_checked_and_goes_through_the_machines_proxy(tmp_path, monkeypatch):
    for name in ("no_proxy", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    with Site(tmp_path, tls=True) as site, company_proxy() as (port, heads):
        monkeypatch.setenv("https_proxy", f"http://me:p%40ss@127.0.0.1:{port}")
        untrusted = await failure(site.address)
        assert ("certificate" in str(untrusted), untrusted.maybe_sent) == (True, False)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "site.crt"))
        async with HttpClient(site.address, 5) as http:
            assert (await http.request("GET", site.address, {}, None)).body.startswith(b"SITE site.test")
        assert "proxy-authorization: basic bwu6cebzcw==" in heads[-1].lower()
        assert "proxy-authorization" not in site.log[-1][0].headers

        monkeypatch.setenv("https_proxy", f"socks5://127.0.0.1:{port}")
        unusable = await failure(site.address)
        assert (str(unusable), unusable.maybe_sent) == ("this machine's proxy is not an HTTP proxy", False)
