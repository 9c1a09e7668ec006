"""Run the public gRPC listener, with health checks and reflection."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import newtinfra.rpc  # noqa: F401  # sets what gRPC reads as it is imported

# isort: split
import grpc
from grpc_health.v1 import health
from grpc_reflection.v1alpha import reflection

from newt_gateway.adapters.grpc.deadlines import RequestDeadlines
from newt_gateway.adapters.grpc.files import FileMethod
from newt_gateway.adapters.grpc.methods import SERVICE, PublicMethod, method_name
from newt_gateway.adapters.http.connections import IDLE_SECONDS
from newt_gateway.adapters.operations import OPERATIONS
from newt_gateway.adapters.tls import read_pair
from newt_gateway.gateway import Gateway
from newtinfra.rpc.server import bind, running, server_options
from newtinfra.settings import Settings

log = logging.getLogger(__name__)

_GRACE_SECONDS = 3
_NAMES_BYTES = 4096  # A message gets this much extra room for the names that HTTP carries in the path.


@asynccontextmanager
async def serve_grpc(gateway: Gateway, settings: Settings, listen: str) -> AsyncIterator[str]:
    """Serve gRPC while open, and yield the address with its real port."""
    methods = {
        method_name(each): (FileMethod if each.takes_file or each.gives_file else PublicMethod)(
            each, gateway, settings.limits
        ).handler()
        for each in OPERATIONS
        if each.streams != "chat"
    }
    limits = settings.limits
    message_bytes = min(limits.request_bytes + _NAMES_BYTES, 2**31 - 1)
    server = grpc.aio.server(
        interceptors=[RequestDeadlines(limits, message_bytes)],
        handlers=[grpc.method_handlers_generic_handler(SERVICE.full_name, methods)],
        options=[
            *server_options(settings, message_bytes),
            ("grpc.server_handshake_timeout_ms", min(int(limits.request_seconds * 1000), 2**31 - 1)),
            ("grpc.max_connection_idle_ms", IDLE_SECONDS * 1000),
            # By default gRPC widens each stream's window to megabytes, and holds that much of every upload.
            ("grpc.http2.bdp_probe", 0),
        ],
    )
    reflection.enable_server_reflection(
        [SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    tls = grpc.ssl_server_credentials([read_pair(settings.server.tls)]) if settings.server.tls else None
    address = f"{listen.rpartition(':')[0]}:{bind(server, listen, 'server.grpc_listen', tls)}"
    async with running(server, [SERVICE.full_name], _GRACE_SECONDS, gateway.sessions.healthy):
        log.info("the gRPC API is at %s", address)
        yield address
