"""The keys of nexus.yml. A function in `Annotated` tidies a value, or raises ValueError with the fix."""

import re
from typing import Annotated, ClassVar, Literal
from urllib.parse import urlsplit

from msgspec import Struct, field

from nexus.net.address import is_loopback

_LOGIN = "[A-Za-z0-9_-]+"
_PASTED_ADDRESS = re.compile(r"^(?:https?://[^/]+/|github\.com/|git@[^:]+:)")

# Flags that cannot widen what Claude Code loads or may do.
CLAUDE_FLAGS = ("--model", "--fallback-model", "--effort", "--max-turns", "--max-budget-usd", "--autocompact")
_BYPASS = re.compile("dangerously-skip-permissions|bypassPermissions", re.I)


def _login(value: str) -> str:
    login = _PASTED_ADDRESS.sub("", value).strip("@/")
    if not re.fullmatch(_LOGIN, login):
        raise ValueError("should be your GitHub login, as in github.com/LOGIN")
    return login


def _repo_pattern(value: str) -> str:
    pattern = _PASTED_ADDRESS.sub("", value).rstrip("/").removesuffix(".git")
    if not re.fullmatch(rf"{_LOGIN}/(?:\*|(?!\.\.?$)[A-Za-z0-9._-]+)", pattern):
        raise ValueError("should look like owner/name")
    return pattern.lower()


def _repo(value: str) -> str:
    if value.endswith("*"):
        raise ValueError("should be one repo, as owner/name")
    return _repo_pattern(value)


def _api_url(value: str) -> str:
    url = urlsplit(value)
    if (
        url.scheme not in ("http", "https")
        or not url.hostname
        or url.port == 0
        or re.search(r"[\s@?#]", value)
    ):
        raise ValueError("should be an address such as https://HOST/PATH")
    if url.scheme == "http" and not is_loopback(value):
        raise ValueError("must use https, since it is sent credentials; http works only on loopback")
    return f"{url.scheme}://{url.netloc.lower()}{url.path.rstrip('/')}"


def _github_api_url(value: str) -> str:
    url = _api_url(value)
    host = urlsplit(url).netloc
    if host in ("github.com", "www.github.com"):
        raise ValueError("should be https://api.github.com")
    if not (url.endswith("/api/v3") or is_loopback(url) or (host.startswith("api.") and url.endswith(host))):
        raise ValueError(f"should be https://{host}/api/v3 for Enterprise Server")
    return url


def _positive(value: int) -> int:
    if value < 1:
        raise ValueError("should be 1 or more")
    return value


def _seconds(value: float) -> float:
    if not 0 <= value <= 86_400:
        raise ValueError("should be from 0 to 86400 seconds")
    return value


def _no_bypass(value: str) -> str:
    if _BYPASS.search(value):
        raise ValueError("bypasses Claude's permissions; remove it, since nexus allows the tools by name")
    return value


def _claude_args(args: tuple[str, ...]) -> tuple[str, ...]:
    words = iter(args)
    for word in words:
        flag, joined, value = word.partition("=")
        if flag not in CLAUDE_FLAGS:
            raise ValueError(f"may hold only these flags, each with a value: {', '.join(CLAUDE_FLAGS)}")
        if (value if joined else next(words, "-")).startswith("-"):
            raise ValueError(f"needs a value after {flag}")
    return args


def _no_hosts(hosts: tuple[str, ...]) -> tuple[str, ...]:
    if hosts:
        raise ValueError("must be empty: this version gives workers no network")
    return hosts


Word = Annotated[str, _no_bypass]


class Section(Struct, frozen=True, kw_only=True):
    # Refused rather than ignored: nobody should rely on a limit or a gate that is not there.
    unsupported: ClassVar[tuple[str, ...]] = ()


class GitHubConfig(Section, frozen=True):
    user_login: Annotated[str, _login]
    repo: Annotated[str, _repo]
    bot_app_id: Annotated[int, _positive]
    bot_pem_path: str
    repos: tuple[Annotated[str, _repo_pattern], ...] = ()
    api_url: Annotated[str, _github_api_url] = "https://api.github.com"
    poll_seconds: Annotated[float, _seconds] = 1
    pace: bool = True


class AgentConfig(Section, frozen=True):
    unsupported = ("secrets",)

    kind: Literal["claude", "command"]
    program: Word = "claude"
    api_url: Annotated[str, _api_url] = "https://api.anthropic.com"
    args: Annotated[tuple[Word, ...], _claude_args] = ()
    argv: tuple[Word, ...] = ()


class SandboxConfig(Section, frozen=True):
    read_paths: tuple[str, ...] = ()
    allow_hosts: Annotated[tuple[str, ...], _no_hosts] = ()


class Limits(Section, frozen=True):
    unsupported = ("worker_usd", "daily_usd")

    workers: Annotated[int, _positive] = 8
    idle_seconds: Annotated[float, _seconds] = 300


class Config(Section, frozen=True):
    unsupported = ("projects",)

    github: GitHubConfig
    agent: str = "claude"
    agents: dict[str, AgentConfig] = field(default_factory=dict)
    sandbox: SandboxConfig = SandboxConfig()
    redact: tuple[str, ...] = ()  # holds already: nothing is written to a public repo
    limits: Limits = Limits()
