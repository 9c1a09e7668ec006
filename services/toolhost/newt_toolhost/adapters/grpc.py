"""Serve the `Toolhost` port as `newt.v1.ToolhostService`."""

from contextlib import AbstractAsyncContextManager, aclosing

from newtcore.ports.tools import CallGroup, Servers, Toolhost, ToolOutcome
from newtinfra.rpc import methods
from newtinfra.rpc.endpoints import Endpoints, Responses
from newtinfra.rpc.methods import BecameTask, CallUpdate, Finished, Progress
from newtinfra.rpc.server import serve_internal
from newtinfra.settings import Settings


def serve_toolhost(settings: Settings, toolhost: Toolhost) -> AbstractAsyncContextManager[int]:
    """Serve on `[cluster] toolhost_listen` while the context is open, and yield the port number."""

    async def call(responses: Responses[CallUpdate], group: CallGroup) -> None:
        await toolhost.call(group, _Sender(responses))

    async def cancel_task(servers: Servers, server: str, task: str, token: str) -> tuple[()]:
        await toolhost.cancel_task(servers, server, task, token)
        return ()

    async def until_stale(_: Responses[tuple[()]], servers: Servers, digest: str) -> None:
        await toolhost.until_stale(servers, digest)

    async def watch(
        responses: Responses[str | None],
        servers: Servers,
        session: str,
        uris: tuple[str, ...],
        tenant: str | None,
    ) -> None:
        async with aclosing(toolhost.watch_resources(servers, session, uris, tenant)) as changes:
            async for uri in changes:
                responses.put(uri, urgent=True)

    endpoints = Endpoints(settings)
    endpoints.unary(methods.LOAD, toolhost.load)
    endpoints.unary(methods.CANCEL_TASK, cancel_task)
    endpoints.unary(methods.READ_SKILL, toolhost.read_skill)
    endpoints.unary(methods.READ_RESOURCES, toolhost.read_resources)
    endpoints.streaming(methods.CALL, call)
    endpoints.streaming(methods.UNTIL_STALE, until_stale)
    endpoints.streaming(methods.WATCH_RESOURCES, watch)
    return serve_internal(settings, "toolhost_listen", endpoints)


class _Sender:
    def __init__(self, responses: Responses[CallUpdate]) -> None:
        self._responses = responses

    def progress(self, index: int, message: str) -> None:
        self._responses.put(Progress(index, message))

    def became_task(self, index: int, task: str) -> None:
        self._responses.put(BecameTask(index, task), urgent=True)

    def finished(self, index: int, outcome: ToolOutcome) -> None:
        self._responses.put(Finished(index, outcome))
