"""Run a gRPC server, which answers health checks, and lets its calls finish when it stops."""

import hmac
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from newtinfra.rpc.endpoints import Endpoints
from newtinfra.rpc.pieces import MESSAGE_BYTES
from newtinfra.rpc.transport import Options, keepalive
from newtinfra.settings import Settings, SettingsError
from newtinfra.settings.cluster import Tls

Probe = Callable[[], Awaitable[bool]]

_OPTIONS: Options = {
    "grpc.so_reuseport": 0,  # Otherwise a second server could start on the port, and take half the calls.
    "grpc.http2.max_ping_strikes": 0,
    "grpc.enable_channelz": 0,
    # gRPC sheds calls once 1,000 wait for the event loop, which a runner's reconnection can exceed.
    "grpc.server.max_pending_requests": 100_000,
    "grpc.server.max_pending_requests_hard_limit": 100_000,
}


@asynccontextmanager
async def serve_internal(settings: Settings, key: str, endpoints: Endpoints) -> AsyncIterator[int]:
    """Serve callers that have the cluster token, at the address `[cluster] key`. Yield the port number."""
    cluster = settings.cluster
    guard = _TokenGuard(cluster.tokens(), endpoints)
    credentials = _credentials(cluster.tls) if cluster.tls else None
    server = grpc.aio.server(handlers=[guard], options=server_options(settings, MESSAGE_BYTES))
    port = bind(server, getattr(cluster, key), f"cluster.{key}", credentials)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(endpoints.unwound)
        await stack.enter_async_context(running(server, endpoints.services, cluster.drain_seconds))
        stack.callback(endpoints.begin_stopping)
        yield port


def server_options(settings: Settings, request_bytes: int) -> list[tuple[str, int | str]]:
    return list((_OPTIONS | keepalive(settings) | {"grpc.max_receive_message_length": request_bytes}).items())


def bind(server: grpc.aio.Server, address: str, key: str, tls: grpc.ServerCredentials | None = None) -> int:
    try:
        return server.add_secure_port(address, tls) if tls else server.add_insecure_port(address)
    except RuntimeError:
        raise SettingsError(f"{key}: cannot listen on {address}: it is in use, or not this host's") from None


@asynccontextmanager
async def running(
    server: grpc.aio.Server, services: Iterable[str], drain: float, probe: Probe | None = None
) -> AsyncIterator[None]:
    """Run the server, with health checks that need no token. At the end, calls get `drain` seconds."""
    checks = _Health(probe)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    for service in services:
        await checks.set(service, health_pb2.HealthCheckResponse.SERVING)
    await server.start()
    try:
        yield
    finally:
        await checks.enter_graceful_shutdown()
        await server.stop(drain)


class _Health(health.aio.HealthServicer):
    """`Check` also calls the probe, and answers NOT_SERVING if something that the service needs is down."""

    def __init__(self, probe: Probe | None) -> None:
        super().__init__()
        self._probe = probe

    async def Check(self, request: Any, context: Any) -> health_pb2.HealthCheckResponse:
        answer: health_pb2.HealthCheckResponse = await super().Check(request, context)
        if self._probe and not await self._probe():
            answer.status = health_pb2.HealthCheckResponse.NOT_SERVING
        return answer


class _TokenGuard(grpc.GenericRpcHandler):
    """The guard decides from the headers alone, so a stranger's request is never read."""

    def __init__(self, tokens: list[str], endpoints: Endpoints) -> None:
        self._accepted = [f"Bearer {token}".encode() for token in tokens]
        self._handlers = endpoints.handlers
        self._refusal: grpc.RpcMethodHandler[Any, Any] = grpc.stream_stream_rpc_method_handler(_refuse)

    def service(
        self, handler_call_details: grpc.HandlerCallDetails
    ) -> "grpc.RpcMethodHandler[Any, Any] | None":
        if (handler := self._handlers.get(handler_call_details.method)) is None:
            return None
        headers = dict(handler_call_details.invocation_metadata)
        offered = str(headers.get("authorization")).encode(errors="replace")
        known = any(hmac.compare_digest(offered, token) for token in self._accepted)
        return handler if known else self._refusal


async def _refuse(_requests: object, context: "grpc.aio.ServicerContext[Any, Any]") -> None:
    await context.abort(grpc.StatusCode.UNAUTHENTICATED, "the cluster token is missing or wrong")


def _credentials(tls: Tls) -> grpc.ServerCredentials:
    cert, key = tls.read("cert"), tls.read("key")
    try:
        # We check the key here, because with a bad key gRPC would only say that it cannot listen.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(str(tls.cert), tls.key, password="")
    except ssl.SSLError:
        raise SettingsError("cluster.tls.key: it must be the unencrypted key of cluster.tls.cert") from None
    return grpc.ssl_server_credentials([(key, cert)])
