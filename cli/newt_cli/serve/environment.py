"""Work out which environment variables each service needs, so that none gets another's secrets."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from newtinfra.settings import Settings, secret

Service = Literal["gateway", "runner", "toolhost", "provider-client"]

_DATABASE_USERS: tuple[Service, ...] = ("gateway", "runner")


class _Need(NamedTuple):
    key: str
    variable: str | None
    services: tuple[Service, ...]


def _needs(settings: Settings) -> Iterator[_Need]:
    yield _Need("database.url_env", settings.database.url_env, _DATABASE_USERS)
    yield _Need("database.listen_url_env", settings.database.listen_url_env, _DATABASE_USERS)
    for name, route in settings.routes.items():
        yield _Need(f"routes.{name}.key_env", route.key_env, ("provider-client",))
    for name, agent in settings.agents.items():
        yield _Need(f"agents.{name}.token_env", agent.token_env, ("gateway",))
        yield _Need(f"agents.{name}.previous_token_env", agent.previous_token_env, ("gateway",))
        callers: tuple[Service, ...] = ("toolhost",)
        callers += ("provider-client",) if agent.context_provider else ()
        callers += ("runner",) if agent.webhook else ()
        field = "app_token_env" if agent.app_token_env else "token_env"
        yield _Need(f"agents.{name}.{field}", getattr(agent, field), callers)
        for server_name, server in agent.servers.items():
            key = f"agents.{name}.servers.{server_name}"
            yield _Need(f"{key}.token_env", server.token_env, ("toolhost",))
            if oauth := server.oauth:
                yield _Need(f"{key}.oauth.client_secret_env", oauth.client_secret_env, ("toolhost",))
                yield _Need(f"{key}.oauth.private_key_env", oauth.private_key_env, ("toolhost",))


def variables(settings: Settings) -> set[str]:
    """List every environment variable that the settings name."""
    servers = [server for agent in settings.agents.values() for server in agent.stdio.values()]
    named = [need.variable for need in _needs(settings)]
    named += [settings.cluster.token_env, settings.cluster.spare_token_env]
    return {name for server in servers for name in server.pass_env} | set(filter(None, named))


def require_secrets(settings: Settings, service: Service | None = None) -> None:
    """Raise an error if a variable is unset that `service` needs. Without `service`, check all four."""
    for key, variable, services in _needs(settings):
        if variable is not None and service in (None, *services):
            secret(variable, key)


def environment_for(service: Service, settings: Settings, whole: Mapping[str, str]) -> dict[str, str]:
    """Copy the environment `whole`, without the secrets that only other services need."""
    needs = list(_needs(settings))
    # asyncpg reads the PG* variables itself.
    needs += [_Need("", name, _DATABASE_USERS) for name in whole if name.startswith("PG")]
    # A cloud's library also reads its own variables, if a route signs in with that cloud's credentials.
    clouds = tuple(f"{r.credentials.upper()}_" for r in settings.routes.values() if r.credentials != "key")
    needs += [_Need("", name, ("provider-client",)) for name in whole if name.startswith(clouds)]
    for agent in settings.agents.values():
        needs += [_Need("", name, ("toolhost",)) for each in agent.stdio.values() for name in each.pass_env]
    own = {need.variable for need in needs if service in need.services}
    withheld = {need.variable for need in needs} - own
    return {name: value for name, value in whole.items() if name not in withheld}
