"""This module alone decides which `newt/` fields a server gets, and which it may set.

A session's key is often a phone number, and the paths of its pages can hold names. Only the application's own
servers get them. Any other server gets pseudonyms, which it cannot reverse or match with another server's.
"""

import hmac

from msgspec.structs import asdict

from newt_toolhost.servers import Server
from newtcore.codec import JsonObject, encode
from newtcore.ports.tools import CallGroup, ToolRequest

# Any server may set these, since they only describe its own tool. The other fields act on the application's
# pages, timers and replies.
_OPEN_TO_ALL = ("newt/retention", "newt/idempotent", "newt/approval", "newt/approval_seconds", "newt/summary")


def call_meta(server: Server, group: CallGroup, request: ToolRequest) -> JsonObject:
    identifiers: JsonObject = {"newt/session": group.session, "newt/idempotency_key": request.idempotency_key}
    if server.own:
        if group.files:
            identifiers |= {"newt/files": [asdict(file) | {"path": file.path} for file in group.files]}
        # Only the app's own servers get these fields. Add here any new field that reveals something about a
        # customer.
        return identifiers | {
            **_tenant(group.tenant),
            **({"newt/parent": group.parent} if group.parent else {}),
            "newt/skills_loaded": sorted(group.skills_loaded),
            "newt/pages_read": sorted(group.pages_read, key=lambda page: page.path),
        }
    if not group.pseudonym_key:
        # Version 0.1.0 opened this turn, so the server may already know a call by its real key.
        return identifiers
    # The server's name is hashed and not its URL, so that a repeat keeps its key when the server moves.
    return {
        field: hmac.digest(group.pseudonym_key, encode([server.name, field, value]), "sha256")[:16].hex()
        for field, value in identifiers.items()
    }


def resources_meta(server: Server, session: str, tenant: str | None) -> JsonObject:
    """Return the `_meta` for reading resources. Only the app's own server is told the session."""
    return {"newt/session": session, **_tenant(tenant)} if server.own else {}


def trusted_meta(server: Server, meta: object) -> object:
    """Return the part of a tool's or a result's `_meta` that newt acts on."""
    if server.own:
        return meta
    return {field: meta[field] for field in _OPEN_TO_ALL if field in meta} if isinstance(meta, dict) else None


def _tenant(tenant: str | None) -> JsonObject:
    return {"newt/tenant": tenant} if tenant else {}
