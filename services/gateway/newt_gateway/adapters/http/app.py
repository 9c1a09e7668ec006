"""Build the ASGI application from the list of operations.

The routes decode with msgspec, because FastAPI's pydantic bodies and injected dependencies would double the
CPU that it takes to accept an event.
"""

import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any

from fastapi import FastAPI
from starlette.convertors import StringConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from newt_gateway.adapters.dispatch import Operation, admit, perform
from newt_gateway.adapters.http.console import add_console
from newt_gateway.adapters.http.openapi import openapi_document
from newt_gateway.adapters.http.reading import read_caller, read_input
from newt_gateway.adapters.http.responses import downloaded, json_response, refusal, streamed
from newt_gateway.adapters.operations import OPERATIONS
from newt_gateway.adapters.telemetry import measured
from newt_gateway.errors import database_unavailable
from newt_gateway.gateway import Gateway
from newtapi.responses import Error
from newtcore.errors import NewtError, Unavailable
from newtinfra.settings import Settings
from newtinfra.settings.tables import Limits

log = logging.getLogger(__name__)


class _Segment(StringConvertor):
    regex = "[^/]*"  # An empty segment matches too, so that it gets a clearer error than "no such route".


def build_app(gateway: Gateway, settings: Settings) -> ASGIApp:
    register_url_convertor("segment", _Segment())
    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        exception_handlers={HTTPException: _no_route, Exception: _crashed},
    )
    by_path: dict[str, dict[str, Operation]] = defaultdict(dict)
    for operation in OPERATIONS:
        by_path[operation.path][operation.method] = operation
    for path, methods in by_path.items():
        app.add_route(
            path.replace("}", ":segment}"), _endpoint(gateway, settings.limits, methods), list(methods)
        )

    async def health(request: Request) -> Response:
        if await gateway.sessions.healthy():
            return json_response({"status": "ok"}, 200)
        return refusal(database_unavailable())

    document = cache(openapi_document)

    async def openapi(request: Request) -> Response:
        return json_response(document(), 200)

    app.add_route("/healthz", health)
    app.add_route("/openapi.json", openapi)
    add_console(app)

    async def route_undecoded(scope: Scope, receive: Receive, send: Send) -> None:
        # If the path were decoded before routing, the key `ana%2Fhistory` would reach `ana`'s history.
        scope["path"] = scope["raw_path"].decode("ascii")
        await app(scope, receive, send)

    if not settings.server.cors_origins:
        return route_undecoded
    # CORS is outermost, so that a web page can read every error. Credentials stay off, since tokens are not
    # cookies.
    return CORSMiddleware(
        route_undecoded,
        allow_origins=[origin.lower().rstrip("/") for origin in settings.server.cors_origins],
        allow_methods=("GET", "POST", "DELETE"),
        allow_headers=("*",),
        expose_headers=("retry-after",),
        max_age=7200,
    )


def _endpoint(
    gateway: Gateway, limits: Limits, methods: dict[str, Operation]
) -> Callable[[Request], Awaitable[Response]]:
    async def serve(request: Request, operation: Operation) -> Any:
        caller = await admit(gateway, operation, read_caller(request, operation))
        return await perform(gateway, operation, caller, *await read_input(request, operation, limits))

    async def endpoint(request: Request) -> Response:
        operation = methods["GET" if request.method == "HEAD" else request.method]
        try:
            answer = await measured("http", operation.name, serve(request, operation))
            if operation.streams and answer is not None:
                return await streamed(operation.streams, answer)
            if operation.gives_file:
                return await downloaded(answer)
        except NewtError as error:
            if isinstance(error, Unavailable):
                log.warning("%s failed: %s", operation.name, error)
                error = database_unavailable(error)
            return refusal(error)
        except ClientDisconnect:
            return Response(status_code=400)
        if answer is None:
            return Response(status_code=operation.status)
        return json_response(answer, operation.status)

    return endpoint


async def _no_route(request: Request, error: HTTPException) -> Response:
    message = f"{error.detail.lower()}: /openapi.json lists the routes"
    return json_response(Error(message), error.status_code, error.headers)


async def _crashed(request: Request, error: Exception) -> Response:
    return json_response(Error("internal error: the gateway's log has the cause"), 500)
