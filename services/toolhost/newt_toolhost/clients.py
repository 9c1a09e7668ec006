"""The toolhost keeps one client for each server of each agent, so no two agents share a connection.

A server with `auth: "session"` also has a client for each session, so no two customers share one either.
"""

import asyncio
from collections.abc import Callable, Hashable
from contextlib import closing
from time import monotonic

from newt_toolhost.client import ServerClient
from newt_toolhost.servers import Server, entries_by_name, is_own
from newt_toolhost.transport import OpenTransport
from newtapi.context import McpServer
from newtcore.codec import encode
from newtcore.errors import Unavailable
from newtcore.ports.tools import Servers
from newtinfra.settings import Settings
from newtinfra.tasks import Tasks

_CLOSE_SECONDS = 10
_MAX_SESSION_CLIENTS = 2000


class ServerClients:
    def __init__(
        self, settings: Settings, opener: Callable[[Server, str], OpenTransport], idle_seconds: float
    ) -> None:
        self._settings, self._opener = settings, opener
        self._clients: dict[Hashable, ServerClient] = {}
        # Each session's client is stored with the token that it uses.
        self._by_session: dict[tuple[ServerClient, str], tuple[str, ServerClient]] = {}
        # These tasks may outlive their callers, and are cancelled when the toolhost stops.
        self.tasks = Tasks()
        self._closer = asyncio.create_task(self._close_idle(idle_seconds))

    def of(self, servers: Servers) -> dict[str, ServerClient]:
        """Return the servers' clients by name, in order. A client connects when it is first used."""
        if (agent := self._settings.agents.get(servers.agent)) is None:
            raise Unavailable(f"the toolhost's settings have no agent {servers.agent!r}")
        clients: dict[str, ServerClient] = {}
        for name, entry in entries_by_name(agent, servers.listed).items():
            # A server in the settings does not change with the bootstrap, so all versions share its client.
            version = (servers.version, encode(entry)) if isinstance(entry, McpServer) else None
            key = (servers.agent, name, version)
            if key not in self._clients:
                self._clients[key] = self._new(Server(servers.agent, name, entry, is_own(agent, entry)))
            clients[name] = self._clients[key]
            # Mark it as used, or it could be closed as idle before the caller gets to it.
            clients[name].used_at = monotonic()
        return clients

    def for_session(self, shared: ServerClient, session: str, token: str) -> ServerClient:
        """Return a client that only this session uses, and only with this token."""
        key = (shared, session)
        old_token, client = self._by_session.pop(key, ("", None))
        if client is None or old_token != token:
            if client:
                self._discard(client)
            client = self._new(shared.server, token)
            client.known_catalog = shared.known_catalog
        client.used_at = monotonic()
        self._by_session[key] = token, client  # The dict is now in the order of last use.
        if len(self._by_session) > _MAX_SESSION_CLIENTS:
            self._discard(self._by_session.pop(next(iter(self._by_session)))[1])
        return client

    def temporary(self, shared: ServerClient, token: str) -> closing[ServerClient]:
        return closing(self._new(shared.server, token))

    def _discard(self, client: ServerClient) -> None:
        if client.idle_for(0):
            client.close()
        else:
            # It is still in use. Under this key no lookup finds it, and it is closed once it is idle.
            self._clients[client] = client

    def _new(self, server: Server, token: str = "") -> ServerClient:
        return ServerClient(
            server, self._opener(server, token), self._settings.tools.connect_seconds, self.tasks.spawn
        )

    async def _close_idle(self, idle_seconds: float) -> None:
        while True:
            await asyncio.sleep(idle_seconds / 2)
            for key in [key for key, client in self._clients.items() if client.idle_for(idle_seconds)]:
                self._clients.pop(key).close()
            for used, (_, client) in list(self._by_session.items()):
                if client.idle_for(idle_seconds):
                    self._by_session.pop(used)[1].close()

    async def aclose(self) -> None:
        self._closer.cancel()
        for client in (*self._clients.values(), *(client for _, client in self._by_session.values())):
            client.close()
        if self.tasks:
            await asyncio.wait(self.tasks, timeout=_CLOSE_SECONDS)
        for task in self.tasks:
            task.cancel()
        await asyncio.wait([self._closer, *self.tasks])
