"""The composition root: take the state folder, wire the actors, run the tree."""

import fcntl
import math
import os
import resource
import signal
import socket
import sqlite3
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import AsyncExitStack, closing, contextmanager
from functools import partial
from importlib.resources import files
from pathlib import Path

import anyio

from nexus import agents, disk, heap, logs, paths
from nexus.actors.audit import AuditWriter
from nexus.actors.censor import Censor
from nexus.actors.control import Control
from nexus.actors.dispatcher import Dispatcher
from nexus.actors.filter import Filter
from nexus.actors.janitor import Janitor
from nexus.actors.minter import Minter
from nexus.actors.overview import Overview
from nexus.actors.poller import Poller
from nexus.actors.publisher import Publisher
from nexus.actors.session import Session
from nexus.actors.webhook import Webhook
from nexus.actors.wiring import CANNOT_WORK, SESSION_PREFIX, Channels, Wiring
from nexus.agents.protocol import TurnFailed
from nexus.config import Setup, exposure
from nexus.config.secrets import webhook_secret
from nexus.config.vault import Vault
from nexus.github import client
from nexus.github.auth import Clock, Tokens
from nexus.github.endpoints import Endpoints
from nexus.github.gate import Gate, Hold
from nexus.messages import SessionEnded
from nexus.net.client import HttpClient
from nexus.paths import Exit, Fatal, StateFolder
from nexus.policy import polling
from nexus.sandbox import bubblewrap, mounts, relay
from nexus.store import Store, Transaction, events, pins, settings, stops
from nexus.supervision import Actor, Channel, GaveUp, Report, StartFailed, Supervisor, background, load_tree

_CHANNEL_CAPACITY = 256
_RECORD_SECONDS = 10
_DESCRIPTORS = 16_384
_HOLDS = "rate limits"

_WebhookEnd = tuple[socket.socket, str]  # with the secret


def serve(setup: Setup, state: StateFolder) -> None:
    """Run until SIGTERM or SIGINT. Raises `Fatal` if the daemon cannot go on."""
    key, view, vault = exposure.gate(setup.key_file), _sandbox_view(setup, state), Vault(setup)
    os.umask(0o077)
    heap.keep_compact()
    _make_room_for_connections()
    _refuse_remote(state)
    with _sole_use_of(state), logs.open_logs(state, setup.config.limits.log_bytes, vault.clean):
        if key.verdict != "ok":
            logs.warn("key", f"{key.verdict}: {key.message}")
        daemon = _Daemon(setup, state, view, vault)
        with _webhook_socket(setup) as webhook, _control_socket(state) as listening:
            anyio.run(daemon.run, listening, webhook)


class _Daemon:
    def __init__(self, setup: Setup, state: StateFolder, view: bubblewrap.View, vault: Vault) -> None:
        self._vault = vault
        self._setup = setup
        self._state = state
        self._view = view
        self._is_revoked = state.revoked.exists()
        self._alerts = logs.Alerts()
        self._disk = disk.Disk(state, setup.config.limits.min_free_mb, self._alerts)
        self._disk.keep_reserve()  # on a full disk, this makes the room to start
        self._listening: socket.socket
        self._webhook: _WebhookEnd | None
        self._fatal: Fatal | None = None
        self._running: anyio.CancelScope
        self._wiring: Wiring
        self._root: Supervisor

    async def run(self, listening: socket.socket, webhook: _WebhookEnd | None) -> None:
        self._listening, self._webhook = listening, webhook
        self._running = anyio.CancelScope()
        async with background() as tasks, AsyncExitStack() as resources:
            tasks.start_soon(self._stop_on_signal)
            self._wiring = await self._wire(resources)
            self._root = load_tree(
                files("nexus").joinpath("tree.toml").read_text(), self._actors(), self._observe
            )
            with self._running:
                await self._wiring.store.run(self._begin)
                await self._check_machine()
                try:
                    await self._root.run(lambda: None)
                except (GaveUp, StartFailed) as error:
                    self._fatal = Fatal(str(error))
            logs.activity("nexus", f"stopped: {self._fatal}" if self._fatal else "stopped")
        if self._fatal:
            raise self._fatal

    async def _stop_on_signal(self) -> None:
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            async for _ in signals:
                self._running.cancel()

    def _abort(self, fatal: Fatal) -> None:
        self._fatal = fatal
        self._running.cancel()

    async def _wire(self, resources: AsyncExitStack) -> Wiring:
        config = self._setup.config
        channels = Channels(
            audit=resources.enter_context(Channel(_CHANNEL_CAPACITY)),
            minter=resources.enter_context(Channel(_CHANNEL_CAPACITY)),
            poller=resources.enter_context(Channel(_CHANNEL_CAPACITY)),
            filter=resources.enter_context(Channel(_CHANNEL_CAPACITY)),
            dispatcher=resources.enter_context(Channel(_CHANNEL_CAPACITY)),
            publisher=resources.enter_context(Channel(_CHANNEL_CAPACITY)),
            janitor=resources.enter_context(Channel(_CHANNEL_CAPACITY)),
        )
        store = resources.enter_context(
            closing(Store(self._state.database, channels.deliver, self._disk, self._vault.clean))
        )

        async def set_aside(source: str, cause: str, payload: bytes) -> None:
            if await store.run(events.set_aside, source, cause, payload):
                logs.warn("github", f"an item from {source} is set aside: {cause}")

        clock = Clock()
        holds = await store.run(settings.get, _HOLDS, list[Hold]) or []
        github = client.Client(
            await resources.enter_async_context(HttpClient(config.github.api_url, client.READ_SECONDS)),
            Endpoints.from_api_url(config.github.api_url),
            config.github.bot_app_id,
            self._setup.key,
            clock,
            Tokens(clock, channels.minter),
            Gate(clock, self._alerts, holds, lambda holds: store.run(settings.put, _HOLDS, holds)),
            self._alerts,
            set_aside,
            polling.MOST_POINTS if config.github.pace else math.inf,
        )
        if self._is_revoked:
            github.tokens.revoke()
        models = {
            url: await resources.enter_async_context(HttpClient(url, relay.READ_SECONDS))
            for url in {agent.api_url for agent in config.agents.values()}
        }
        return Wiring(
            self._setup,
            self._state,
            channels,
            store,
            github,
            models,
            self._view,
            self._abort,
            self._alerts,
            self._disk,
            self._vault,
            Censor(self._setup, self._state, self._vault, github, store),
        )

    def _begin(self, tx: Transaction) -> None:
        """Before any actor starts, so that nothing from a former operator can run."""
        if pins.host(tx) not in (None, self._wiring.github.endpoints.host):
            advice = f"{self._state.root} belongs to {pins.host(tx)}; set NEXUS_STATE_DIR to a new folder"
            raise self._setup.mistake("github.api_url", advice)
        tx.audit("nexus", "start", pid=os.getpid())
        pins.release_unless(tx, self._setup.config.github.user_login)
        if self._is_revoked:
            stops.bar(tx, "revoke", self._wiring.now())
        else:
            stops.unbar(tx, "revoke")

    async def _check_machine(self) -> None:
        """Say now what would fail the first turn. It can be mended while the daemon runs."""
        config = self._setup.config
        try:
            await bubblewrap.probe(self._view)
            agent = config.agents[config.agent]
            await anyio.to_thread.run_sync(agents.check, agent, self._setup.secrets_folder)
            await anyio.to_thread.run_sync(self._vault.lend, agent.secrets)
        except (bubblewrap.SandboxError, TurnFailed, ValueError) as error:
            self._wiring.alerts.begin(*CANNOT_WORK, error)

    def _actors(self) -> Mapping[str, Callable[[], Actor] | None]:
        wiring = self._wiring

        def dispatcher() -> Dispatcher:
            sessions = next(
                supervisor for supervisor in self._root.supervisors() if supervisor.name == "sessions"
            )
            return Dispatcher(wiring, sessions, partial(Session, wiring))

        return {
            "audit": partial(AuditWriter, wiring),
            "control": lambda: Control(wiring, self._listening, self._root),
            "minter": partial(Minter, wiring),
            "publisher": partial(Publisher, wiring),
            "dispatcher": dispatcher,
            "filter": partial(Filter, wiring),
            "poller": partial(Poller, wiring),
            "webhook": partial(Webhook, wiring, *self._webhook) if self._webhook else None,
            "overview": partial(Overview, wiring),
            "janitor": partial(Janitor, wiring),
        }

    async def _observe(self, report: Report) -> None:
        if report.child.startswith(SESSION_PREFIX) and report.context in ("ended", "gave_up"):
            cause = report.cause if report.context == "gave_up" else None
            self._wiring.channels.dispatcher.offer(
                SessionEnded(report.child.removeprefix(SESSION_PREFIX), cause)
            )
        if report.context == "ended":
            return
        logs.warn(report.supervisor, f"{report.child} {report.context.replace('_', ' ')}: {report.cause}")
        if report.error:
            logs.activity(report.supervisor, f"the traceback of {report.child}:", report.error)
        event = "respawn" if report.context == "respawned" else report.context.replace("_", "-")
        try:
            with anyio.fail_after(_RECORD_SECONDS):
                await self._wiring.store.run(
                    Transaction.audit, report.child, event, supervisor=report.supervisor, cause=report.cause
                )
        except (sqlite3.Error, TimeoutError) as error:  # a supervisor must outlive whatever broke its child
            logs.warn("store", f"that could not be recorded: {error!r}")


def _sandbox_view(setup: Setup, state: StateFolder) -> bubblewrap.View:
    defaults = paths.default_config_folder(), paths.default_state_folder()
    own = setup.file, setup.key_file, setup.secrets_folder, state.root, *defaults
    hidden = mounts.hidden_paths(own)
    for path in setup.read_paths:
        if mounts.is_within(mounts.real(path), hidden):
            raise setup.mistake("sandbox.read_paths", f"{path} is always hidden from workers; remove it")
    limits = setup.config.limits
    return bubblewrap.View(setup.read_paths, own, limits.process_memory_mb, limits.worker_processes)


def _make_room_for_connections() -> None:
    """Each of a worker's connections takes two descriptors here."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _DESCRIPTORS)), hard))


def _refuse_remote(state: StateFolder) -> None:
    mountinfo = os.fsdecode(Path("/proc/self/mountinfo").read_bytes())
    if kind := disk.network_file_system(mounts.real(state.database), mountinfo):
        why = "where SQLite's locks and write-ahead log are not safe"
        fix = "move it to a local disk, and set NEXUS_STATE_DIR to that"
        raise Fatal(f"the state folder {state.root} is on {kind}, {why}; {fix}", Exit.BAD_CONFIG)


@contextmanager
def _sole_use_of(state: StateFolder) -> Iterator[None]:
    """The kernel frees the lock however the daemon ends."""
    try:
        state.root.mkdir(parents=True, exist_ok=True)
        if (found := state.root.stat()).st_uid == os.getuid() and not found.st_mode & stat.S_ISVTX:
            state.root.chmod(0o700)  # it may have been made by hand
        lock = state.lock.open("a")
    except OSError as error:
        raise Fatal(f"the state folder {state.root} cannot be used: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Fatal(f"already running on {state.root}", Exit.RUNNING_OR_NOT) from None
        yield


@contextmanager
def _webhook_socket(setup: Setup) -> Iterator[_WebhookEnd | None]:
    if (port := setup.config.github.webhook_port) is None:
        yield None
        return
    try:
        secret, listening = webhook_secret(setup.secrets_folder), socket.create_server(("127.0.0.1", port))
    except ValueError as error:
        raise setup.mistake("github.webhook_port", str(error)) from None
    except OSError as error:
        cause = f"port {port} cannot be used ({os.strerror(error.errno or 0)}); choose another"
        raise setup.mistake("github.webhook_port", cause) from None
    with listening:
        yield listening, secret


@contextmanager
def _control_socket(state: StateFolder) -> Iterator[socket.socket]:
    state.socket.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listening:
        with state.socket_address() as address:
            listening.bind(address)
        state.socket.chmod(0o600)
        listening.listen()
        try:
            yield listening
        finally:
            state.socket.unlink(missing_ok=True)
