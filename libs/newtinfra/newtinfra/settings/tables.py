"""These are the tables of `server.toml`, with their defaults."""

from typing import Annotated

from msgspec import Meta

from newtinfra.settings.agents import Agent
from newtinfra.settings.base import Count, Seconds, Table
from newtinfra.settings.cluster import Cluster
from newtinfra.settings.routes import Model, Route
from newtinfra.settings.telemetry import Health, Log, Metrics, Tracing

Days = Annotated[float, Meta(ge=0, le=36_500)]  # 0 means that nothing is deleted.


class ServerTls(Table, frozen=True, kw_only=True):
    """Both public listeners use these PEM files."""

    cert: str
    key: str


class Server(Table, frozen=True, kw_only=True):
    listen: str = "127.0.0.1:7878"
    grpc_listen: str | None = None
    cors_origins: tuple[str, ...] = ()
    tls: ServerTls | None = None


class Database(Table, frozen=True, kw_only=True):
    url_env: str | None = None
    embedded: str | None = None
    max_connections: Annotated[int, Meta(ge=2)] = 10
    # LISTEN needs a connection of its own, which a transaction-mode pooler cannot give.
    listen_url_env: str | None = None


class Runner(Table, frozen=True, kw_only=True):
    max_sessions: Count = 256
    file_converters: Count = 1  # Each is a process of up to 1 GiB. One more process takes the slow files.
    lease_seconds: Annotated[float, Meta(ge=1, le=3600)] = 10
    # This plus the 2 s for handing turns over is under the 10 s that container runtimes allow for a stop.
    drain_seconds: Seconds = 7


class Tools(Table, frozen=True, kw_only=True):
    quiet_seconds: Seconds = 90
    total_seconds: Seconds = 600
    task_seconds: Seconds = 3600
    connect_seconds: Seconds = 20


class Network(Table, frozen=True, kw_only=True):
    proxy_apps: bool = False  # Model routes honour the environment's proxies in any case.


class Retention(Table, frozen=True, kw_only=True):
    inbox_days: Days = 30
    live_days: Days = 7
    unused_file_days: Days = 1
    idle_days: Days = 0


class SessionTokenLimits(Table, frozen=True, kw_only=True):
    """These limits apply to all the tokens of one session together, at each gateway."""

    requests_per_minute: Count = 300
    messages_per_minute: Count = 30
    message_bytes: Count = 64 << 10
    bytes_per_minute: Count = 256 << 10
    open_feeds: Count = 16
    file_bytes_per_minute: Count = 64 << 20
    unused_files: Count = 20


class Limits(Table, frozen=True, kw_only=True):
    request_bytes: Count = 1 << 20
    request_seconds: Seconds = 30
    file_bytes: Count = 25 << 20
    unused_files: Count = 200
    unfinished_bytes: Count = 128 << 20
    json_depth: Annotated[int, Meta(ge=4, le=256)] = 64
    pending_events: Count = 1000
    answer_bytes: Count = 32 << 20
    result_chars: Annotated[int, Meta(ge=500)] = 50_000
    summary_chars: Annotated[int, Meta(ge=100)] = 4000
    queued_frames: Count = 1000
    context_seconds: Seconds = 10
    session_token: SessionTokenLimits = SessionTokenLimits()


class Settings(Table, frozen=True, kw_only=True):
    database: Database
    routes: dict[str, Route]
    models: dict[str, Model]
    agents: dict[str, Agent]
    server: Server = Server()
    runner: Runner = Runner()
    tools: Tools = Tools()
    network: Network = Network()
    retention: Retention = Retention()
    limits: Limits = Limits()
    cluster: Cluster = Cluster()
    log: Log = Log()
    health: Health = Health()
    metrics: Metrics = Metrics()
    tracing: Tracing = Tracing()
