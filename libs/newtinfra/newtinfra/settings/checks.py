"""These checks of `server.toml` cover what the types of its settings cannot express."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from urllib.parse import urlsplit

from newtinfra.prices import budget_fault
from newtinfra.settings.agents import Agent
from newtinfra.settings.base import SettingsError, split_address
from newtinfra.settings.hosts import TRANSCRIPTION
from newtinfra.settings.tables import Settings


def check(settings: Settings) -> None:
    database = settings.database
    if bool(database.url_env) == bool(database.embedded):
        raise SettingsError("database: set either url_env or embedded, and not both")
    if database.embedded and database.listen_url_env:
        raise SettingsError("database.listen_url_env: goes with url_env, not with embedded")
    _check_addresses(settings)
    if settings.tracing.endpoint:
        check_url(settings.tracing.endpoint, "tracing.endpoint")
    for origin in settings.server.cors_origins:
        if not re.fullmatch(r"\*|[A-Za-z][\w+.-]*://[^\s/?#@*]+/?", origin):
            raise SettingsError(
                'server.cors_origins: each is like "https://app.example.com", with no path, or "*"'
            )
    for table in ("routes", "models", "agents"):
        if not getattr(settings, table):
            raise SettingsError(f"{table}: at least one [{table}.NAME] is needed")
    for name, route in settings.routes.items():
        check_url(route.base_url, f"routes.{name}.base_url")
    for alias, model in settings.models.items():
        for name in model.chain:
            _check_reference(name, "routes", settings.routes, f"models.{alias}.chain")
            if settings.routes[name].protocol == TRANSCRIPTION:
                raise SettingsError(f"models.{alias}.chain: `{name}` only transcribes")
    for name, agent in settings.agents.items():
        _check_agent(name, agent, settings)


def suggestion(word: str, known: Collection[str]) -> str:
    if close := get_close_matches(word.lower(), known, n=1):
        return f". Did you mean {close[0]}?"
    return f". Choose from: {', '.join(known)}"


def _check_addresses(settings: Settings) -> None:
    addresses = {
        "server.listen": settings.server.listen,
        "server.grpc_listen": settings.server.grpc_listen,
        "health.listen": settings.health.listen,
        "metrics.listen": settings.metrics.listen,
        "cluster.toolhost_listen": settings.cluster.toolhost_listen,
        "cluster.provider_client_listen": settings.cluster.provider_client_listen,
    }
    for key, address in addresses.items():
        if address is not None:
            split_address(address, key)
    if settings.server.listen == settings.server.grpc_listen:
        raise SettingsError("server.grpc_listen: must differ from server.listen")


def _check_agent(name: str, agent: Agent, settings: Settings) -> None:
    key = f"agents.{name}"
    if "/" in name or name in ("", ".", "..") or not name.isprintable():
        raise SettingsError(f"{key}: the name goes into URLs, so it must be printable and have no /")
    if bool(agent.context_provider) == bool(agent.mcp):
        raise SettingsError(f"{key}: set either context_provider, or mcp and model, and not both")
    if agent.transcription is not None:
        _check_reference(agent.transcription, "routes", settings.routes, f"{key}.transcription")
        if settings.routes[agent.transcription].protocol != TRANSCRIPTION:
            raise SettingsError(f'{key}.transcription: its route needs protocol = "{TRANSCRIPTION}"')
    if agent.mcp:
        if agent.model is None:
            raise SettingsError(f"{key}.model: missing, and needed with mcp")
        _check_reference(agent.model, "models", settings.models, f"{key}.model")
    elif agent.model is not None:
        raise SettingsError(
            f"{key}.model: goes with mcp. A context provider names its model in its bootstrap"
        )
    for delegate in agent.delegates:
        _check_reference(delegate, "agents", settings.agents, f"{key}.delegates")
    for field in ("context_provider", "mcp", "webhook", "budget_webhook"):
        if url := getattr(agent, field):
            check_url(url, f"{key}.{field}")
    if fault := budget_fault(
        settings, agent, {"budget": agent.budget, "session_budget": agent.session_budget}
    ):
        raise SettingsError(f"{key}.{fault}")
    for server_name, server in agent.servers.items():
        where, oauth = f"{key}.servers.{server_name}", server.oauth
        check_url(server.url, f"{where}.url")
        if server_name in agent.stdio:
            raise SettingsError(f"{where}: [{key}.stdio] has a server of the same name")
        if oauth and server.token_env:
            raise SettingsError(f"{where}: set token_env or oauth, and not both")
        if oauth and bool(oauth.client_secret_env) == bool(oauth.private_key_env):
            raise SettingsError(f"{where}.oauth: set one of client_secret_env and private_key_env")


def _check_reference(name: str, table: str, known: Collection[str], key: str) -> None:
    if name not in known:
        raise SettingsError(f"{key}: there is no [{table}.{name}]{suggestion(name, known)}")


def check_url(url: str, key: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise SettingsError(f"{key}: the URL's host or port is not valid")
    if parts.username is not None:
        raise SettingsError(f"{key}: a URL may not hold a user or password, since it is shown in errors")
