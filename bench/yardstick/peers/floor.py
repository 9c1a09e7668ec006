"""The limit for Python: the same HTTP calls with no framework and nothing stored.

Messages are encoded once. History is in memory and drops ephemeral calls, as newt's does.
"""

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Awaitable
from typing import Any

import uvloop
from msgspec import Struct, json

from bench.yardstick.peers.provider import MCP_URL, MODEL_URL, begin_turn, http, instructions
from bench.yardstick.peers.server import Event, serve

MCP_VERSION = "2026-07-28"
MCP_META = {
    "io.modelcontextprotocol/protocolVersion": MCP_VERSION,
    "io.modelcontextprotocol/clientCapabilities": {},
}
READ_FILE: dict[str, Any] = {
    "name": "read_file",
    "description": "Read one page of the workspace.",
    "inputSchema": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
    "_meta": {"newt/retention": "ephemeral"},
}


class Function(Struct, gc=False):
    name: str = ""
    arguments: str = ""


class CallDelta(Struct, gc=False):
    index: int
    function: Function
    id: str = ""


class Delta(Struct, gc=False):
    content: str | None = None
    tool_calls: tuple[CallDelta, ...] = ()


class Choice(Struct, gc=False):
    delta: Delta


class Chunk(Struct, gc=False):
    choices: tuple[Choice, ...]


decode_chunk = json.Decoder(Chunk).decode
rpc_ids = itertools.count()


async def rpc(method: str, **params: Any) -> Any:
    headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": MCP_VERSION}
    request = {
        "jsonrpc": "2.0",
        "id": next(rpc_ids),
        "method": method,
        "params": params | {"_meta": MCP_META},
    }
    async with http().post(MCP_URL, data=json.encode(request), headers=headers) as response:
        return json.decode(await response.read())["result"]


async def complete(body: bytes) -> tuple[str, list[CallDelta]]:
    text, rest = "", b""
    calls: list[CallDelta] = []
    async with http().post(f"{MODEL_URL}/chat/completions", data=body) as response:
        async for data in response.content.iter_any():
            *frames, rest = (rest + data).split(b"\n\n")
            for frame in frames:
                for choice in decode_chunk(frame[6:]).choices if frame != b"data: [DONE]" else ():
                    text += choice.delta.content or ""
                    for call in choice.delta.tool_calls:
                        if call.id:
                            calls.append(call)
                        else:
                            calls[call.index].function.arguments += call.function.arguments
    return text, calls


async def run_tool(call: CallDelta, pages: dict[str, str]) -> bytes:
    arguments = json.decode(call.function.arguments)
    if call.function.name == "read_file":
        text = pages[arguments["path"]]
    else:
        text = (await rpc("tools/call", name=call.function.name, arguments=arguments))["content"][0]["text"]
    return json.encode({"role": "tool", "tool_call_id": call.id, "content": text})


async def prepare() -> tuple[bytes, set[str]]:
    """How every model request begins, and the tools whose calls stay in history."""
    tools = [READ_FILE, *(await rpc("tools/list"))["tools"]]
    kept = {tool["name"] for tool in tools if tool["_meta"]["newt/retention"] != "ephemeral"}
    functions = [
        {"name": t["name"], "description": t["description"], "parameters": t["inputSchema"]} for t in tools
    ]
    prefix = b'{"model":"fake","stream":true,"tools":%b,"messages":[%b' % (
        json.encode([{"type": "function", "function": function} for function in functions]),
        json.encode({"role": "system", "content": instructions()}),
    )
    return prefix, kept


async def main() -> None:
    prefix, kept = await prepare()
    histories: defaultdict[str, list[bytes]] = defaultdict(list)

    async def turn(session: str, event: Event) -> None:
        prompt, pages = await begin_turn(session, event.text)
        scratch = [json.encode({"role": "user", "content": prompt})]
        commit = [json.encode({"role": "user", "content": event.text})]
        for _ in range(8):
            text, calls = await complete(b",".join([prefix, *histories[session], *scratch]) + b"]}")
            if not calls:
                histories[session] += [*commit, json.encode({"role": "assistant", "content": text})]
                return
            made = [{"id": call.id, "type": "function", "function": call.function} for call in calls]
            step = [json.encode({"role": "assistant", "tool_calls": made})]
            step += await asyncio.gather(*(run_tool(call, pages) for call in calls))
            scratch += step
            if any(call.function.name in kept for call in calls):
                commit += step
        raise RuntimeError("the turn did not end")

    async def accept(session: str, event: Event) -> Awaitable[None]:
        return turn(session, event)

    await serve(accept)


if __name__ == "__main__":
    uvloop.run(main())
