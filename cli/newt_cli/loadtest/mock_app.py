"""This mock app is a context provider and an MCP server whose tools do nothing.

It implements MCP itself, because the SDK's server uses more CPU for each call than newt does. It holds no
data and has no effect, so it asks for no token.
"""

import asyncio
from collections import Counter
from contextlib import AbstractAsyncContextManager
from hashlib import sha256
from typing import Any

import msgspec
from aiohttp import web

from newt_cli.loadtest.workload import LOOKUP, SAVE, SEND, MockPages, page_path
from newtapi.context import Bootstrap, Key, McpServer, Page, TurnContext, covered
from newtcore.codec import JsonObject, encode
from newtkit.scripted.serving import open_server

_PROTOCOL = "2026-07-28"
_LISTING = {"ttlMs": 0, "cacheScope": "private"}
_SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
_TOOLS: dict[str, tuple[str, JsonObject]] = {
    LOOKUP: ("Look something up.", {"newt/retention": "ephemeral"}),
    SAVE: ("Save a note.", {"newt/retention": "durable", "newt/invalidates": [["pages", "0"]]}),
    SEND: ("Send a message to the person.", {"newt/retention": "outward", "newt/idempotent": True}),
}


class _Rpc(msgspec.Struct):
    method: str
    id: int | str | None = None
    params: JsonObject = {}


class _PagesRequest(msgspec.Struct):
    keys: tuple[Key, ...]


def open_mock_app(
    workspace: MockPages, host: str = "127.0.0.1", port: int = 0
) -> AbstractAsyncContextManager[str]:
    """Serve the app and yield its URL. `/mcp` is the MCP-only agent, and `/calls` counts tool calls."""
    app = _App(workspace)
    routes = [
        web.get("/bootstrap", app.bootstrap),
        web.post("/turn", app.turn),
        web.post("/pages", app.pages),
        web.post("/mcp", app.mcp),
        web.get("/calls", app.calls),
    ]
    return open_server(routes, host, port)


def _filler(size: int) -> str:
    line = "Nothing in this line matters, but it takes up room.\n"
    return (line * (size // len(line) + 1))[:size]


def _json(value: object) -> web.Response:
    return web.Response(
        body=value if isinstance(value, bytes) else encode(value), content_type="application/json"
    )


async def _read(request: web.Request, kind: Any) -> Any:
    try:
        return msgspec.json.decode(await request.read(), type=kind)
    except msgspec.DecodeError as error:
        raise web.HTTPBadRequest(text=str(error)) from None


class _App:
    def __init__(self, workspace: MockPages) -> None:
        self._workspace = workspace
        self._version = sha256(encode(workspace)).hexdigest()[:12]
        self._instructions = f"Answer with {SEND}.\n{_filler(workspace.instruction_bytes)}"
        text = _filler(workspace.page_bytes)
        self._pages = {
            f"mock://pages/{n}": Page(("pages", str(n)), page_path(n), "1", text)
            for n in range(workspace.pages)
        }
        self._turn = encode(TurnContext(self._version, tuple(self._pages.values())))
        self._found = _filler(1000)
        self._calls: Counter[str] = Counter()

    async def bootstrap(self, request: web.Request) -> web.Response:
        servers = (McpServer("mock", str(request.url.with_path("/mcp"))),)
        model = self._workspace.model
        return _json(
            Bootstrap(self._version, self._instructions, model, max_model_calls=1000, mcp_servers=servers)
        )

    async def turn(self, request: web.Request) -> web.Response:
        return _json(self._turn)

    async def pages(self, request: web.Request) -> web.Response:
        keys = (await _read(request, _PagesRequest)).keys
        return _json({"pages": [page for page in self._pages.values() if covered(page.key, keys)]})

    async def calls(self, request: web.Request) -> web.Response:
        return _json(dict(self._calls))

    async def mcp(self, request: web.Request) -> web.Response:
        rpc: _Rpc = await _read(request, _Rpc)
        if rpc.id is None:
            return web.Response(status=202)
        envelope = {"jsonrpc": "2.0", "id": rpc.id}
        if (result := await self._result(rpc)) is None:
            code = -32602 if rpc.method in ("tools/call", "resources/read") else -32601
            return _json(envelope | {"error": {"code": code, "message": "The mock app has no such thing."}})
        return _json(envelope | {"result": result | {"resultType": "complete"}})

    async def _result(self, rpc: _Rpc) -> JsonObject | None:
        match rpc.method, rpc.params:
            case "tools/call", {"name": str(name)} if name in _TOOLS:
                self._calls[name] += 1
                if self._workspace.tool_seconds:
                    await asyncio.sleep(self._workspace.tool_seconds)
                return {"content": [{"type": "text", "text": self._found if name == LOOKUP else "Done."}]}
            case "resources/read", {"uri": str(uri)} if uri in self._pages:
                return {"contents": [{"uri": uri, "text": self._pages[uri].content}], **_LISTING}
            case "resources/list", _:
                resources = [
                    {"uri": uri, "name": page.path, "_meta": {"newt/key": page.key}}
                    for uri, page in self._pages.items()
                ]
                return {"resources": resources, **_LISTING}
            case "tools/list", _:
                tools = [
                    {"name": name, "description": description, "inputSchema": _SCHEMA, "_meta": meta}
                    for name, (description, meta) in _TOOLS.items()
                ]
                return {"tools": tools, **_LISTING}
            case "server/discover", _:
                return {
                    "supportedVersions": [_PROTOCOL],
                    "capabilities": {"tools": {}, "resources": {}},
                    "instructions": self._instructions,
                    **_LISTING,
                }
        return None
