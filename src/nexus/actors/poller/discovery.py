"""Turn the configured names into ids: the operator, the bot, and the repos to watch."""

from msgspec.structs import replace

from nexus.actors.patience import persist
from nexus.actors.wiring import Wiring
from nexus.github import app
from nexus.github.errors import GitHubError, Refused, Unauthorized, Unavailable
from nexus.github.payloads import Repository
from nexus.model import Identity
from nexus.paths import Fatal
from nexus.store import pins, repos


class Discovery:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._github = wiring.github
        self._config = wiring.setup.config.github

    async def run(self) -> bool:
        """Bring the store's watched repos up to date, and say whether every name was settled."""
        wiring = self._wiring
        await persist(
            wiring.alerts, "poller", "the control repo", self._settle_control, through=(GitHubError,)
        )
        settled = [await self._settle(pattern) for pattern in self._config.repos]
        await wiring.store.run(repos.keep_only, [self._config.repo, *self._config.repos])
        return all(settled)

    async def _settle_control(self) -> None:
        try:
            await self._check_control()
        except Fatal as mistake:
            # At start, someone is there to read it. Later, wait for it to be mended.
            if not self._wiring.ready:
                self._wiring.abort(mistake)
            raise Unavailable(str(mistake)) from None

    async def _check_control(self) -> None:
        store, mistake = self._wiring.store, self._wiring.setup.mistake
        pinned = await store.run(pins.operator)
        try:
            slug = await app.slug(self._github)
        except (Unauthorized, Refused) as error:
            if pinned:
                raise  # it has worked before, so this may pass
            fix = "check the App ID, that the key is this App's, and github.api_url"
            raise mistake("github.bot_app_id", f"{error}; {fix}") from None
        found = await app.find_repos(self._github, self._config.repo)
        if found is None:
            link = f"{self._github.endpoints.web}/apps/{slug}/installations/new"
            raise mistake(
                "github.repo", f"{self._config.repo} does not exist or lacks the App; install it at {link}"
            )
        installation, (control,) = found
        if not control.private:
            raise mistake("github.repo", f"{control.full_name} is public; the control repo must be private")
        if pinned is None or pinned.bot_slug != slug:
            await store.run(
                pins.pin, self._github.endpoints.host, await self._identify(installation, slug, pinned)
            )
        await self._cover(self._config.repo, installation, [control])
        await store.run(repos.set_control, control.id)

    async def _identify(self, installation: int, slug: str, pinned: Identity | None) -> Identity:
        bot = await app.user(self._github, installation, f"{slug}[bot]")
        if pinned:
            return replace(pinned, bot_id=bot.id, bot_slug=slug)
        login, mistake = self._config.user_login, self._wiring.setup.mistake
        try:
            operator = await app.user(self._github, installation, login)
        except Refused as error:
            raise mistake(
                "github.user_login", f"no user {login} was found ({error}); check the spelling"
            ) from None
        if operator.type != "User":
            raise mistake("github.user_login", f"{login} is not a person; use your own login")
        return Identity(operator.id, operator.login, operator.name or operator.login, bot.id, slug)

    async def _settle(self, pattern: str) -> bool:
        """One name's trouble must not keep the others from being watched."""
        subject = f"{pattern} in github.repos"
        try:
            found = await app.find_repos(self._github, pattern)
        except GitHubError as error:
            if not error.has_alert:
                self._wiring.alerts.begin("poller", subject, error)
            return False
        if found is None:
            self._wiring.alerts.begin(
                "poller", subject, "it does not exist, or the App is not installed there"
            )
            return False
        await self._cover(pattern, *found)
        self._wiring.alerts.end("poller", subject)
        return True

    async def _cover(self, pattern: str, installation: int, found: list[Repository]) -> None:
        # Timestamps are whole seconds, so this one may already hold history.
        since = int(self._github.clock.now()) + 1
        names = {repo.id: repo.full_name for repo in found}
        await self._wiring.store.run(repos.cover, pattern, since, installation, names)
