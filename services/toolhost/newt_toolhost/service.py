"""Wire the toolhost."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from functools import partial

import aiohttp

from newt_toolhost.adapters.http import Target, http_client, open_http
from newt_toolhost.adapters.stdio import open_stdio
from newt_toolhost.clients import ServerClients
from newt_toolhost.host import McpToolhost
from newt_toolhost.servers import Server
from newt_toolhost.telemetry import ObservedToolhost
from newt_toolhost.transport import OpenTransport
from newtapi.context import McpServer
from newtcore.ports.tools import Toolhost
from newtinfra.proxies import app_proxy_for
from newtinfra.settings import Settings, secret
from newtinfra.telemetry import observed


@asynccontextmanager
async def open_toolhost(settings: Settings, *, idle_seconds: float = 300) -> AsyncIterator[Toolhost]:
    """Start the toolhost. It connects on first use; leaving closes connections and stops stdio servers."""
    tokens = {name: agent.app_token(name) for name, agent in settings.agents.items()}
    async with http_client(settings) as http:
        declared = {name: _declared_servers(settings, name, http) for name in settings.agents}

        def opener(server: Server, sessions_token: str) -> OpenTransport:
            entry, app_token = server.entry, tokens[server.agent]
            if not isinstance(entry, McpServer):
                return declared[server.agent][server.name]
            token = {"none": "", "agent_token": app_token, "session": sessions_token}[entry.auth]
            return partial(
                open_http, http, Target(entry.url, entry.headers, token, app_token=app_token), settings.limits
            )

        async with aclosing(ServerClients(settings, opener, idle_seconds)) as clients:
            yield (ObservedToolhost if observed(settings) else McpToolhost)(clients, settings)


def _declared_servers(
    settings: Settings, agent: str, http: aiohttp.ClientSession
) -> dict[str, OpenTransport]:
    """Prepare the servers in the agent's settings. Secrets are read now, so a missing one stops startup."""
    servers: dict[str, OpenTransport] = {}
    for name, remote in settings.agents[agent].servers.items():
        key, oauth = f"agents.{agent}.servers.{name}", None
        if remote.oauth:
            # The import is late so that only users of OAuth pay for it.
            from newt_toolhost.adapters.oauth import AccessTokens

            proxy = app_proxy_for(settings, remote.oauth.issuer)
            oauth = AccessTokens(remote.url, remote.oauth, f"{key}.oauth", proxy)
        token = secret(remote.token_env, f"{key}.token_env") if remote.token_env else ""
        servers[name] = partial(
            open_http, http, Target(remote.url, remote.headers, token, oauth), settings.limits
        )
    for name, server in settings.agents[agent].stdio.items():
        key = f"agents.{agent}.stdio.{name}.pass_env"
        passed = {variable: secret(variable, key) for variable in server.pass_env}
        servers[name] = partial(open_stdio, name, server, passed, settings.limits)
    return servers
