"""The floor's loop on Restate: a Virtual Object for each session, with its history as state.

Each model call and each write is one journal entry. The reads of a step share one.
"""

import asyncio
import os
import socket
from collections.abc import Awaitable
from datetime import timedelta
from typing import Any, TypeVar

import restate
import uvicorn
import uvloop
from msgspec import json, msgpack
from restate.serde import BytesSerde, Serde

from bench.yardstick.peers.floor import CallDelta, complete, prepare, run_tool
from bench.yardstick.peers.provider import begin_turn, http
from bench.yardstick.peers.server import Event, serve

T = TypeVar("T")

ADMIN_URL, INGRESS_URL = os.environ["ADMIN_URL"], os.environ["INGRESS_URL"]
HANDLER_PORT = int(os.environ["HANDLER_PORT"])


class Packed(Serde[T]):
    def __init__(self, kind: type[T]) -> None:
        self.decode = msgpack.Decoder(kind).decode

    def serialize(self, obj: T | None) -> bytes:
        return msgpack.encode(obj)

    def deserialize(self, buf: bytes) -> T:
        return self.decode(buf)


BYTES = BytesSerde()
MESSAGES = restate.RunOptions(serde=BYTES)  # encoded once, and joined by commas
REPLY = restate.RunOptions(serde=Packed(tuple[str, list[CallDelta]]))


def assistant(prefix: bytes, kept: set[str]) -> restate.VirtualObject:
    sessions = restate.VirtualObject("assistant", journal_retention=timedelta(0))

    @sessions.handler()
    async def turn(ctx: restate.ObjectContext, event: Event) -> None:
        pages: dict[str, str] = {}  # not journaled: only what is read from them is

        async def begin() -> bytes:
            prompt, fetched = await begin_turn(ctx.key(), event.text)
            pages.update(fetched)
            return json.encode({"role": "user", "content": prompt})

        async def read(calls: list[CallDelta]) -> bytes:
            if not pages:  # a replay skipped begin
                await begin()
            return b",".join(await asyncio.gather(*(run_tool(call, pages) for call in calls)))

        history = [stored] if (stored := await ctx.get("history", BYTES)) else []
        scratch = [await ctx.run_typed("begin", begin, MESSAGES)]
        commit = [json.encode({"role": "user", "content": event.text})]
        for _ in range(8):
            body = b",".join([prefix, *history, *scratch]) + b"]}"
            text, calls = await ctx.run_typed("model", complete, REPLY, body)
            if not calls:
                reply = json.encode({"role": "assistant", "content": text})
                ctx.set("history", b",".join([*history, *commit, reply]), BYTES)
                return
            writes = [call for call in calls if call.function.name in kept]
            runs = [ctx.run_typed("write", run_tool, MESSAGES, call, pages) for call in writes]
            if reads := [call for call in calls if call.function.name not in kept]:
                runs.append(ctx.run_typed("read", read, MESSAGES, reads))
            if len(runs) > 1:
                await restate.gather(*runs)
            made = [{"id": call.id, "type": "function", "function": call.function} for call in calls]
            step = [json.encode({"role": "assistant", "tool_calls": made}), *[await run for run in runs]]
            scratch += step
            if writes:
                commit += step
        raise restate.TerminalError("the turn did not end")

    return sessions


async def post(url: str, body: object, headers: dict[str, str] | None = None) -> Any:
    async with http().post(url, data=json.encode(body), headers=headers) as response:
        return json.decode(await response.read())


async def attach(invocation: str) -> None:
    """Returns once Restate has stored the end of the turn."""
    async with http().get(f"{INGRESS_URL}/restate/invocation/{invocation}/attach") as response:
        await response.read()


async def accept(session: str, event: Event) -> Awaitable[None]:
    sent = await post(f"{INGRESS_URL}/assistant/{session}/turn/send", event, {"Idempotency-Key": event.id})
    return attach(sent["invocationId"])


async def main() -> None:
    config = uvicorn.Config(  # what restate.serve runs, less the access log
        restate.app([assistant(*await prepare())], protocol="bidi"),
        http="zttp",
        http2=True,
        lifespan="off",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=1,
    )
    listener = socket.create_server(("127.0.0.1", HANDLER_PORT))
    async with asyncio.TaskGroup() as group:
        group.create_task(uvicorn.Server(config).serve([listener]))
        await post(f"{ADMIN_URL}/deployments", {"uri": f"http://127.0.0.1:{HANDLER_PORT}"})
        await serve(accept)


uvloop.run(main())
