"""List an agent's servers as one tool set, and notice when that set goes stale."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from newt_toolhost.catalog import Catalog, digest_of
from newt_toolhost.client import ServerClient, errors_named_for
from newt_toolhost.clients import ServerClients
from newt_toolhost.together import together
from newt_toolhost.transport import Unauthorized, Unreached
from newtcore.errors import Unavailable
from newtcore.ports.tools import Availability, Servers, ServerState, Tool, ToolSet

# SDKs send a `ttlMs` of 0 unless told otherwise. Taken literally, it would make each turn wait for a list.
_ZERO_TTL_MS = 10_000
_RECHECK_MS = 30_000
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 10


class _Listed(NamedTuple):
    client: ServerClient
    catalog: Catalog | None
    state: Availability = "up"


async def load(clients: ServerClients, servers: Servers, credentials: Mapping[str, str]) -> ToolSet:
    """List the servers afresh. No cache is used, since a runner asks only when its listing may be stale."""

    async def list_one(client: ServerClient) -> _Listed:
        with client, errors_named_for(client):
            if not client.server.per_session:
                return await _list(client)
            # This server may need a person's token to list tools, so the listing gets its own connection.
            with clients.temporary(client, credentials.get(client.name, "")) as temporary:
                listed = await _list(temporary)
            client.known_catalog = listed.catalog or client.known_catalog
            return listed

    listed = await together([list_one(client) for client in clients.of(servers).values()])
    catalogs = [each.catalog for each in listed if each.catalog]
    skills = [skill for catalog in catalogs for skill in catalog.skills.offered()]
    return ToolSet(
        digest=digest_of([each.catalog for each in listed if not each.client.server.per_session]),
        tools=_tools(catalogs),
        skills=tuple(sorted(skills, key=lambda skill: skill.name)),
        instructions=catalogs[0].instructions if catalogs else "",
        servers=tuple(ServerState(each.client.name, each.state) for each in listed),
        ttl_ms=min(filter(None, map(_ttl_ms, listed)), default=0),
    )


async def _list(client: ServerClient) -> _Listed:
    server = client.server
    try:
        return _Listed(client, await (client.relist_briefly() if server.entry.optional else client.relist()))
    except Unreached as error:
        if server.per_session and isinstance(error, Unauthorized):
            return _Listed(client, None, "needs_token")  # One customer's bad token must not stop the others.
        if not server.entry.optional:
            raise
        return _Listed(client, None, "down")


def _tools(catalogs: Sequence[Catalog]) -> tuple[Tool, ...]:
    """Join the servers' tools. A repeated name is an error, unless one of the two servers is optional."""
    tools = tuple(tool for catalog in catalogs for tool in catalog.tools.values())
    required: dict[str, Tool] = {}
    for tool in tools:
        if not tool.optional and (other := required.setdefault(tool.name, tool)) is not tool:
            raise Unavailable(
                f"two tools share the name {tool.name!r}, on MCP servers {other.server!r} and "
                f"{tool.server!r}. Give one of the servers a `prefix`"
            )
    return tools


def _ttl_ms(listed: _Listed) -> int | None:
    client, catalog, state = listed
    if catalog is None:  # Nothing watches a per-session server, so only a new load finds that it is back.
        return _RECHECK_MS if state == "down" and client.server.per_session else None
    if catalog.ttl_ms != 0:
        return catalog.ttl_ms
    return None if client.subscribed or client.server.per_session else _ZERO_TTL_MS


async def until_stale(clients: Sequence[ServerClient], digest: str) -> None:
    # A per-session server cannot be watched, because that would need a customer's token.
    watched = [client for client in clients if not client.server.per_session]
    stale = asyncio.Event()
    with ExitStack() as stack:
        for client in clients:
            stack.enter_context(client)
        if _known_digest(watched) != digest:  # The runner may have loaded from another toolhost.
            try:
                await together([_list(client) for client in watched])
            except Unavailable:
                return
            if _known_digest(watched) != digest:
                return
        for client in watched:
            client.watchers.add(stale)
            stack.callback(client.watchers.discard, stale)
            if client.down:
                stack.callback(asyncio.create_task(_keep_trying(client)).cancel)
        await stale.wait()


async def _keep_trying(client: ServerClient) -> None:
    """Keep trying to list a server that is down. The client tells its watchers when that succeeds."""
    pause = _FIRST_PAUSE_SECONDS
    while client.down:
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        with suppress(Unreached):
            await client.relist()


def _known_digest(clients: Sequence[ServerClient]) -> str | None:
    if any(client.catalog is None and not client.down for client in clients):
        return None
    return digest_of([None if client.down else client.catalog for client in clients])
