"""Load the config and the key, and check what no single value shows."""

import os
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from msgspec import Struct
from msgspec.structs import replace

from nexus.config.reader import Reader, suggestion
from nexus.config.schema import WHY_A_PROFILE, AgentConfig, Config, ProjectConfig, repo_name
from nexus.config.secrets import agent_secret, parse_key
from nexus.config.syntax import Mistake
from nexus.paths import Exit, Fatal, absolute

MAX_FILE_BYTES = 256 * 1024
_WITH_A_MODEL = ("claude", "codex", "acp")
_KINDS_BY_KEY = {
    **dict.fromkeys(("program", "api_url", "provider_tools"), _WITH_A_MODEL),
    **dict.fromkeys(("profile", "provider"), ("acp",)),
    "args": ("claude",),
    "argv": ("command",),
}
_API_URLS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com"}


class Setup(Struct, frozen=True):
    """A checked config, with its paths made absolute."""

    config: Config
    file: Path
    key_file: Path
    key: RSAPrivateKey
    read_paths: tuple[Path, ...]
    lines: dict[str, int]

    @property
    def secrets_folder(self) -> Path:
        return self.file.parent / "secrets"

    def mistake(self, key: str, message: str) -> Fatal:
        """For what only GitHub or the machine can show to be wrong."""
        return _fatal(self.file, Mistake(self.lines.get(key, 1), f"`{key}`: {message}"))


def load(file: Path) -> Setup:
    config, lines = parse(file)
    try:
        return _check(config, file, lines)
    except Mistake as mistake:
        raise _fatal(file, mistake) from None


def parse(file: Path) -> tuple[Config, dict[str, int]]:
    """The file alone, with the line of each key. Nothing that it names is looked at."""
    try:
        raw = _read(file)
    except ValueError as error:
        fix = "create it as docs/setup.md shows, or point --config or NEXUS_CONFIG at yours"
        raise Fatal(f"{file} {error}; {fix}", Exit.BAD_CONFIG) from None
    try:
        reader = Reader()
        return reader.read(raw, Config), reader.lines
    except Mistake as mistake:
        raise _fatal(file, mistake) from None


def _check(config: Config, file: Path, lines: dict[str, int]) -> Setup:
    def locate(path: str) -> Path:
        return Path(os.path.normpath(absolute(path, file.parent)))

    def locate_program(word: str) -> str:
        return str(locate(word)) if word.startswith(("~/", "./", "../")) else word

    agents = {"claude": AgentConfig(kind="claude"), "codex": AgentConfig(kind="codex")}
    for name, agent in config.agents.items():
        where = f"agents.{name}"
        _check_keys(agent, where, lines)
        for index, secret in enumerate(agent.secrets):
            try:
                agent_secret(secret, file.parent / "secrets")
            except ValueError as error:
                raise Mistake(lines[f"{where}.secrets.{index}"], f"`{where}.secrets`: {error}") from None
        argv = tuple(locate_program(word) for word in agent.argv)
        agents[name] = replace(agent, program=locate_program(agent.program), argv=argv)
    agents = {name: _with_defaults(agent) for name, agent in agents.items()}
    if config.agent not in agents:
        raise Mistake(lines["agent"], f"there is no agent `{config.agent}`{suggestion(config.agent, agents)}")

    read_paths = tuple(locate(path) for path in config.sandbox.read_paths)
    for index, path in enumerate(read_paths):
        if not os.path.exists(path):  # noqa: PTH110 (never raises)
            raise Mistake(
                lines[f"sandbox.read_paths.{index}"],
                f"`sandbox.read_paths`: {path} does not exist; remove it",
            )

    line = lines["github.bot_pem_path"]
    if "PRIVATE KEY" in config.github.bot_pem_path or len(config.github.bot_pem_path) > 1000:
        raise Mistake(
            line, "`github.bot_pem_path` holds the key itself; save that to a file and give its path"
        )
    key_file = locate(config.github.bot_pem_path)
    if not os.path.lexists(key_file):
        fix = "save the App's private key there, or correct the path, which starts at this file"
        raise Mistake(line, f"`github.bot_pem_path`: {key_file} does not exist; {fix}")
    try:
        private_key = parse_key(_read(key_file))
    except ValueError as error:
        raise Mistake(line, f"`github.bot_pem_path`: {key_file} {error}") from None
    config = replace(config, agents=agents, projects=_projects(config, lines))
    return Setup(config, file, key_file, private_key, read_paths, lines)


def _check_keys(agent: AgentConfig, where: str, lines: dict[str, int]) -> None:
    if agent.kind == "acp" and not agent.profile:
        raise Mistake(lines[where], f"`{where}.profile` is missing: {WHY_A_PROFILE}")
    for key, kinds in _KINDS_BY_KEY.items():
        if agent.kind not in kinds and (line := lines.get(f"{where}.{key}")):
            raise Mistake(line, f"`{where}.{key}` is not for kind `{agent.kind}`; remove it")
    if agent.kind == "command" and not agent.argv:
        raise Mistake(lines[where], f"`{where}.argv` is missing; add `argv: [PROGRAM, ARGUMENT]`")
    if agent.kind == "acp" and not agent.model:
        raise Mistake(lines[where], f"`{where}.model` is missing; add `model:` with one of its `provider`'s")
    provider, _, model = (agent.model or "").partition("/")  # as opencode's users write it
    if agent.kind == "acp" and model and provider in _API_URLS and not agent.api_url:
        fix = f"write `provider: {provider}` and `model: {model}`"
        raise Mistake(lines[f"{where}.model"], f"`{where}.model` names its provider; {fix}")


def _with_defaults(agent: AgentConfig) -> AgentConfig:
    provider = "openai" if agent.kind == "codex" else agent.provider
    program, api_url = agent.program or agent.profile or agent.kind, agent.api_url or _API_URLS[provider]
    return replace(agent, provider=provider, program=program, api_url=api_url)


def _projects(config: Config, lines: dict[str, int]) -> dict[str, ProjectConfig]:
    """By repo name in lower case. A name that matches nothing would protect nothing."""
    projects = {}
    for key, project in config.projects.items():
        line = lines[f"projects.{key}"]
        try:
            name = repo_name(key)
        except ValueError:
            raise Mistake(
                line, f"`projects.{key}`: this version knows projects only by repo, as owner/name"
            ) from None
        if {name, f"{name.partition('/')[0]}/*"}.isdisjoint(config.github.repos):
            raise Mistake(line, f"`projects.{key}` is not under `github.repos`; add it there, or correct it")
        if name in projects:
            raise Mistake(line, f"`projects.{key}` is there twice; keep one")
        projects[name] = project
    return projects


def _read(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            raw = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ValueError(f"cannot be read ({error.strerror})") from None
    if len(raw) > MAX_FILE_BYTES:
        raise ValueError(f"is larger than {MAX_FILE_BYTES // 1024} kB")
    return raw


def _fatal(file: Path, mistake: Mistake) -> Fatal:
    return Fatal(f"{file}:{mistake.line}: {mistake}", Exit.BAD_CONFIG)
