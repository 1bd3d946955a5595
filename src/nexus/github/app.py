"""Reads about the App: who it is, where it is installed, and tokens for those places."""

from urllib.parse import quote

from nexus.github import payloads
from nexus.github.auth import Token
from nexus.github.client import AS_APP, Client
from nexus.github.errors import Refused, Unauthorized, Unreadable, ignoring_gone
from nexus.github.listing import Listing
from nexus.github.payloads import AccessToken, App, Installation, Repository, User


async def mint(client: Client, installation: int) -> Token:
    try:
        response = await client.request(AS_APP, "POST", f"/app/installations/{installation}/access_tokens")
        minted = payloads.decode(response.body, AccessToken)
    except (Refused, Unreadable) as error:
        # Never the fault of the item that needed the token, so that item waits.
        raise Unauthorized(str(error)) from None
    return Token(minted.token, client.clock.now(), minted.expires_at.timestamp())


async def slug(client: Client) -> str:
    return (await client.get(AS_APP, "/app", App)).slug


async def user(client: Client, installation: int, login: str) -> User:
    return await client.get(installation, f"/users/{quote(login)}", User)


async def repository(client: Client, installation: int, name: str) -> Repository:
    """One that is public, or granted to that installation."""
    return await client.get(installation, f"/repos/{name}", Repository)


async def granted_repos(client: Client, installation: int) -> list[Repository]:
    return await Listing(client, installation, "/installation/repositories", Repository).all()


async def find_repos(client: Client, pattern: str) -> tuple[int, list[Repository]] | None:
    """The installation and repos for `owner/name` or `owner/*`; None if the App is not installed there."""
    owner, _, name = pattern.partition("/")
    if name == "*":
        for found in await Listing(client, AS_APP, "/app/installations", Installation).all():
            if found.account and found.account.login.lower() == owner:
                return found.id, await granted_repos(client, found.id)
        return None
    with ignoring_gone():
        found = await client.get(AS_APP, f"/repos/{pattern}/installation", Installation)
        return found.id, [await client.get_again(found.id, f"/repos/{pattern}", Repository)]
    return None
