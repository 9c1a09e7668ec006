"""The mock application: a context provider, and an MCP server for both protocol eras."""

import time
import zlib
from typing import Any

import msgspec
from aiohttp import web

from bench.yardstick.mocks.script import (
    GUIDANCE_PROOF,
    INSTRUCTIONS_PROOF,
    MARKER,
    MCP_TOOLS,
    AppStats,
    Send,
    prose,
)
from bench.yardstick.mocks.serve import reply, serve

VERSION = "1"
MODERN, HANDSHAKE = "2026-07-28", "2025-11-25"
SERVER = {"name": "yardstick", "version": VERSION}
CACHEABLE = {"ttlMs": 3_600_000, "cacheScope": "public"}

INSTRUCTIONS = f"{prose('instructions', 24_000)} {INSTRUCTIONS_PROOF}"
PAGES = [
    {
        "key": ["pages", str(n)],
        "path": f"page{n:02}.md",
        "version": VERSION,
        "content": f"{prose(f'page{n}', 2000)} page-{n:02}\n",
    }
    for n in range(12)
]
ENCODED_PAGES = msgspec.Raw(msgspec.json.encode(PAGES))
FINDINGS = [prose(f"finding{n}", 2000) for n in range(256)]

# the start of a tool's name: (its _meta, its parameters)
KINDS: dict[str, tuple[dict[str, object], dict[str, str]]] = {
    "lookup": ({"newt/retention": "ephemeral"}, {"query": "string", "limit": "integer"}),
    "write": ({"newt/retention": "durable"}, {"title": "string", "body": "string"}),
    "send": ({"newt/retention": "outward", "newt/idempotent": True}, {"text": "string"}),
}


def describe(name: str) -> dict[str, object]:
    meta, parameters = KINDS[name.partition("_")[0]]
    properties = {p: {"type": t, "description": prose(name + p, 60)} for p, t in parameters.items()}
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    return {"name": name, "description": prose(name, 200), "inputSchema": schema, "_meta": meta}


TOOLS = [describe(name) for name in MCP_TOOLS]


class Rpc(msgspec.Struct):
    method: str = ""
    id: int | str | None = None
    params: dict[str, Any] | None = None


class App:
    def __init__(self) -> None:
        self.stats = AppStats()

    def count(self, name: str) -> None:
        self.stats.calls[name] = self.stats.calls.get(name, 0) + 1

    async def bootstrap(self, request: web.Request) -> web.Response:
        server = {"name": "app", "url": f"http://{request.host}/mcp", "auth": "agent_token"}
        return reply(
            {
                "version": VERSION,
                "instructions": INSTRUCTIONS,
                "model": "default",
                "history_budget": 1_000_000,  # the script has no compaction step
                "mcp_servers": [server],
            }
        )

    async def turn(self, request: web.Request) -> web.Response:
        await request.read()
        self.count("turn")
        guidance = f"{GUIDANCE_PROOF}: it is {time.time():.6f}. Keep the answer short."
        return reply({"version": VERSION, "pages": ENCODED_PAGES, "instructions": guidance})

    async def pages(self, request: web.Request) -> web.Response:
        keys = (await request.json())["keys"]
        return reply({"pages": [p for p in PAGES if any(p["key"][: len(key)] == key for key in keys)]})

    def call(self, params: dict[str, Any]) -> dict[str, object]:
        name, arguments = params["name"], msgspec.json.encode(params.get("arguments"))
        self.count(name)
        if name.startswith("lookup"):
            text = f"{FINDINGS[zlib.crc32(arguments) % len(FINDINGS)]} {name} ok"
            return {"content": [{"type": "text", "text": text}]}
        if name == "send_message":
            found = MARKER.search(arguments)
            key = (params.get("_meta") or {}).get("newt/idempotency_key")
            self.stats.sends.append(Send(found[0][2:-2].decode() if found else "", key, time.monotonic()))
        return {"content": [{"type": "text", "text": f"{name} ok"}], "_meta": {"newt/summary": f"{name} ok"}}

    async def mcp(self, request: web.Request) -> web.Response:
        rpc = msgspec.json.decode(await request.read(), type=Rpc)
        if rpc.id is None:
            return web.Response(status=202)
        params = rpc.params or {}
        result: dict[str, object]
        match rpc.method:
            case "tools/call" if params.get("name") in MCP_TOOLS:
                result = self.call(params)
            case "tools/list":
                result = {"tools": TOOLS, **CACHEABLE}
            case "server/discover":
                meta = {"io.modelcontextprotocol/serverInfo": SERVER}
                result = {"supportedVersions": [MODERN], "capabilities": {"tools": {}}, "_meta": meta}
                result |= CACHEABLE
            case "initialize":
                result = {"protocolVersion": HANDSHAKE, "capabilities": {"tools": {}}, "serverInfo": SERVER}
            case "ping":
                result = {}
            case _:
                error = {"code": -32602 if rpc.method == "tools/call" else -32601, "message": "Not found"}
                return reply({"jsonrpc": "2.0", "id": rpc.id, "error": error})
        if rpc.method == "server/discover" or request.headers.get("MCP-Protocol-Version") == MODERN:
            result["resultType"] = "complete"
        return reply({"jsonrpc": "2.0", "id": rpc.id, "result": result})

    async def drain(self, _: web.Request) -> web.Response:
        stats, self.stats = self.stats, AppStats()
        return reply(stats)


if __name__ == "__main__":
    app = App()
    serve(
        web.get("/agent/bootstrap", app.bootstrap),
        web.post("/agent/turn", app.turn),
        web.post("/agent/pages", app.pages),
        web.post("/mcp", app.mcp),
        web.post("/drain", app.drain),
    )
