"""List what one server offers."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from mcp import MCPError
from mcp.shared.inbound import find_invalid_x_mcp_header, x_mcp_header_map

from newt_toolhost.connection import Answer, Connection, Paged
from newt_toolhost.disclosure import trusted_meta
from newt_toolhost.servers import Server
from newt_toolhost.skills import SkillCatalog, list_skills
from newtapi.content import Approver
from newtapi.context import Key, Retention
from newtcore.codec import JsonObject, encode
from newtcore.errors import Unavailable
from newtcore.ports.tools import APPROVAL_SECONDS, Tool

log = logging.getLogger(__name__)

_LONGEST_TTL_MS = 86_400_000

HeaderMap = dict[tuple[str, ...], str]  # It maps an argument's path to the header that repeats the argument.


class _Execution(Answer):
    task_support: str | None = None


class _Listed(Answer):
    name: str
    description: str | None = None
    input_schema: JsonObject = {}
    execution: _Execution | None = None
    meta: JsonObject | None = msgspec.field(name="_meta", default=None)


class _Page(Paged[_Listed], kw_only=True):
    entries: list[_Listed] = msgspec.field(name="tools")


class _Tags(msgspec.Struct, rename=lambda field: f"newt/{field}"):
    retention: Retention = "durable"
    idempotent: bool = False
    invalidates: tuple[Key, ...] = ()
    reply: str = ""
    ends_turn: bool = False
    approval: Approver = "model"
    approval_seconds: Annotated[int, msgspec.Meta(ge=1, le=3650 * 86_400)] = APPROVAL_SECONDS


@dataclass(frozen=True)
class Catalog:
    tools: dict[str, Tool]  # The keys here and below are the names that the model sees, in sorted order.
    headers: dict[str, HeaderMap]
    need_tasks: frozenset[str]
    skills: SkillCatalog
    instructions: str
    digest: str
    ttl_ms: int | None


async def list_catalog(server: Server, connection: Connection) -> Catalog:
    try:
        listed = await connection.list_all("tools/list", {}, _Page)
    except MCPError:
        if connection.capabilities.tools is not None:
            raise
        listed = _Page(entries=[])
    allowed = server.entry.tools
    if unknown := set(allowed or ()) - {entry.name for entry in listed.entries}:
        log.warning("MCP server %r has no tool %r, which its `tools` names", server.name, min(unknown))
    tools: dict[str, Tool] = {}
    headers: dict[str, HeaderMap] = {}
    need_tasks = set()
    for entry in sorted(listed.entries, key=lambda entry: entry.name):
        if allowed is not None and entry.name not in allowed:
            continue
        if (name := server.entry.prefix + entry.name) in tools:
            raise Unavailable(f"two tools share the name {entry.name!r}")
        if connection.modern:
            if reason := find_invalid_x_mcp_header(entry.input_schema):
                log.warning("MCP server %r: leaving out tool %r: %s", server.name, entry.name, reason)
                continue
            headers[name] = x_mcp_header_map(entry.input_schema)
        elif entry.execution and entry.execution.task_support == "required":
            need_tasks.add(name)
        tools[name] = _tool(server, name, entry)
    # A skill's files are cached for the whole agent, so none may be read with one customer's token.
    skills = (
        SkillCatalog(server.name, {}) if server.per_session else await list_skills(server.name, connection)
    )
    digest = _digest([tools, skills.manifest(), connection.instructions])
    ttl_ms = None if listed.ttl_ms is None else int(min(max(listed.ttl_ms, 0), _LONGEST_TTL_MS))
    return Catalog(tools, headers, frozenset(need_tasks), skills, connection.instructions, digest, ttl_ms)


def _tool(server: Server, name: str, entry: _Listed) -> Tool:
    try:
        tags = msgspec.convert(trusted_meta(server, entry.meta) or {}, _Tags)
    except msgspec.ValidationError as error:
        raise Unavailable(f"tool {entry.name!r} has a malformed `_meta`: {error}") from None
    if tags.retention == "outward" and not tags.idempotent:
        raise Unavailable(f"tool {entry.name!r} is outward, so its `_meta` needs `newt/idempotent: true`")
    if tags.reply and tags.retention != "outward":
        raise Unavailable(f'tool {entry.name!r} has `newt/reply`, so it needs `newt/retention: "outward"`')
    known = entry.input_schema.get("properties")
    if tags.reply and known and isinstance(known, dict) and tags.reply not in known:
        raise Unavailable(f"tool {entry.name!r} has no argument {tags.reply!r}, which `newt/reply` names")
    entry.input_schema.setdefault("type", "object")  # Model hosts refuse a schema without it.
    return Tool(
        *(name, entry.description or "", entry.input_schema, server.name),
        optional=server.entry.optional,
        **msgspec.structs.asdict(tags),
    )


def _digest(value: Any) -> str:
    return hashlib.sha256(encode(value)).hexdigest()


def digest_of(catalogs: Sequence[Catalog | None]) -> str:
    """Hash the servers' catalogs. None stands for an optional server that is down."""
    return _digest([catalog and catalog.digest for catalog in catalogs])
