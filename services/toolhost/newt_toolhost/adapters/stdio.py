"""This transport speaks MCP over the pipes of a child process."""

import asyncio
import re
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from mcp.client.stdio import get_default_environment
from mcp.shared.dispatcher import CallOptions

from newt_toolhost.adapters.jsonrpc import JsonRpcTransport, Message, RequestId, frame, parse
from newt_toolhost.transport import Broken, Unreached, Unreadable, too_large
from newtinfra.settings.agents import StdioServer
from newtinfra.settings.tables import Limits

# This script reads the server's process group, waits until its own input ends, and then gives the group two
# seconds to exit before each signal. As a separate process, it does so even if the toolhost is killed.
_REAPER = """
read -r group || exit 0
read -r _
for signal in TERM KILL; do
    waited=0
    while kill -s 0 -- "-$group" && [ $((waited += 1)) -le 40 ]; do sleep 0.05; done
    kill -s $signal -- "-$group" || exit 0
done
"""
_EDGE = 100  # SDKs put a message's id within this many bytes of the line's start or end.
_ID = re.compile(rb'^\{(?:"jsonrpc": ?"2.0", ?)?"id": ?(\d+)|"id": ?(\d+)(?:, ?"jsonrpc": ?"2.0")?\}\s*$')


@asynccontextmanager
async def open_stdio(
    name: str, server: StdioServer, passed: Mapping[str, str], limits: Limits
) -> AsyncIterator["StdioTransport"]:
    environment = get_default_environment()
    # The reaper comes first, so that the server is never without one.
    reaper = await asyncio.create_subprocess_exec(
        "/bin/sh", "-c", _REAPER, stdin=PIPE, stderr=DEVNULL, env=environment, start_new_session=True
    )
    assert reaper.stdin
    async with AsyncExitStack() as stack:
        stack.push_async_callback(reaper.wait)
        stack.callback(reaper.stdin.close)
        try:
            process = await asyncio.create_subprocess_exec(
                *server.command,
                stdin=PIPE,
                stdout=PIPE,
                cwd=server.cwd,
                env={**environment, **passed},
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise Unreached(f"cannot start {server.command[0]!r}: {error}") from None
        reaper.stdin.write(b"%d\n" % process.pid)
        assert process.stdin
        transport = StdioTransport(name, process, passed.values(), limits)
        reader = asyncio.create_task(transport.read())
        try:
            yield transport
        finally:
            process.stdin.close()
            # Keep reading while we wait, because a server that cannot write cannot exit.
            await stack.aclose()
            reader.cancel()


class StdioTransport(JsonRpcTransport):
    stateful = True

    def __init__(self, name: str, process: Process, secrets: Iterable[str], limits: Limits) -> None:
        super().__init__(secrets, limits)
        assert process.stdin and process.stdout
        self._name, self._input, self._output = name, process.stdin, process.stdout
        self._waiting: dict[RequestId | None, asyncio.Future[Message]] = {}

    async def notify(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> None:
        self._send_soon(frame(method=method, params=params))

    def _can_reply(self) -> bool:
        return self._input.transport.get_write_buffer_size() < self.limits.answer_bytes

    def _send_soon(self, message: bytes) -> None:
        if not self._input.is_closing():
            self._input.write(message + b"\n")

    async def _exchange(self, request_id: RequestId, request: bytes, headers: Mapping[str, str]) -> Message:
        if self.lost.is_set() or self._input.is_closing():
            raise Unreached("its process has ended")
        if not self._can_reply():
            raise Unreached("its process has stopped reading its input")
        response: asyncio.Future[Message] = asyncio.get_running_loop().create_future()
        self._waiting[request_id] = response
        try:
            self._send_soon(request)
            return await response
        finally:
            del self._waiting[request_id]

    async def read(self) -> None:
        line, oversized = bytearray(), False
        try:
            while chunk := await self._output.read(1 << 16):
                pieces = chunk.split(b"\n")
                for number, piece in enumerate(pieces, 1):
                    line += piece
                    if len(line) > self.limits.answer_bytes:
                        oversized = True
                        del line[_EDGE:-_EDGE]
                    if number < len(pieces):
                        await self._receive(bytes(line), oversized)
                        line, oversized = bytearray(), False
        finally:
            self.lost.set()
            for response in self._waiting.values():
                if not response.done():
                    response.set_exception(Broken("its process has ended"))

    async def _receive(self, line: bytes, oversized: bool) -> None:
        try:
            if oversized:
                raise too_large(self.limits)
            message = parse(line, self.limits)
        except Unreadable as error:
            # Fail only the request that the line answers. Many servers also print banners here.
            found = _ID.search(line[:_EDGE] + line[_EDGE:][-_EDGE:])
            if found and (response := self._unanswered(int(found[1] or found[2]))):
                response.set_exception(error)
            elif line.strip():
                self._warn_once(f"MCP server {self._name!r} wrote a line that is not JSON-RPC")
            return
        if message.method is not None:
            await self._handle_incoming(message)
        elif response := self._unanswered(message.id):
            response.set_result(message)

    def _unanswered(self, request_id: RequestId | None) -> asyncio.Future[Message] | None:
        response = self._waiting.get(request_id)
        return None if response is None or response.done() else response
