"""Read an HTTP request into the arguments that an operation takes."""

import asyncio
import codecs
from typing import Any
from urllib.parse import unquote

from msgspec.structs import replace
from starlette.requests import Request

from newt_gateway.access import bearer, is_session_token
from newt_gateway.adapters.dispatch import Caller, Operation
from newt_gateway.adapters.documents import check_size, read_body, read_query
from newt_gateway.chat_stream import ChatRequest
from newt_gateway.errors import TooLarge, Unauthorized
from newt_gateway.files import Upload
from newtapi.requests import LiveQuery
from newtcore.codec import excerpt
from newtcore.errors import Invalid
from newtinfra.settings.tables import Limits


def read_caller(request: Request, operation: Operation) -> Caller:
    # Bytes that are not UTF-8 become lone surrogates, which no name may hold.
    names = {name: unquote(value, errors="surrogateescape") for name, value in request.path_params.items()}
    token = bearer(request.headers.get("authorization", "").encode("latin-1"))
    if not token and operation.streams == "frames" and "token" in request.query_params:
        token = request.query_params["token"].encode()  # A browser's EventSource cannot set a header.
        if not is_session_token(token):
            raise Unauthorized("`token` in the query takes only a session token: URLs end up in logs")
    return Caller(token, **names, browser=None)


async def read_input(request: Request, operation: Operation, limits: Limits) -> list[Any]:
    """Read the operation's body or query, if it has one."""
    if request.scope["query_string"]:
        _check_parameters(request, operation)
    if operation.takes_file:
        size = request.headers.get("content-length")
        upload = Upload(
            request.headers.get("content-type", ""), int(size) if size else None, request.stream()
        )
        return [read_query(dict(request.query_params), operation.query), upload]
    if operation.body is ChatRequest:
        return [await _read_chat(request, limits)]
    if operation.body:
        return [read_body(await _read(request, limits), operation.body, limits)]
    if operation.query is LiveQuery and (resumed := request.headers.get("last-event-id")):
        return [read_query({"cursor": resumed}, LiveQuery, "bad Last-Event-ID")]
    return [read_query(dict(request.query_params), operation.query)] if operation.query else []


def _check_parameters(request: Request, operation: Operation) -> None:
    known = [*(operation.query.__struct_encode_fields__ if operation.query else ())]
    known += ["token"] if operation.streams == "frames" else []
    for name in request.query_params:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise Invalid(f"bad query: unknown parameter `{excerpt(name, 100)}`; this route takes {takes}")


async def _read(request: Request, limits: Limits) -> bytes:
    check_size(int(request.headers.get("content-length", 0)), limits)
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        check_size(len(data), limits)
    return bytes(data).removeprefix(codecs.BOM_UTF8) or b"{}"


async def _read_chat(request: Request, limits: Limits) -> ChatRequest:
    """Read a chat request. In addition to its text, it may hold `limits.file_bytes` of files in base64."""
    roomy = replace(limits, request_bytes=limits.request_bytes + limits.file_bytes * 4 // 3)
    try:
        data = await _read(request, roomy)
    except TooLarge:
        raise TooLarge(
            f"the body is larger than {roomy.request_bytes} bytes (limits.request_bytes and "
            "limits.file_bytes). Send only the last message, or upload its files first"
        ) from None
    if len(data) <= limits.request_bytes:
        return read_body(data, ChatRequest, limits)
    chat = await asyncio.to_thread(read_body, data, ChatRequest, roomy)
    check_size(len(data) - chat.inline_bytes(), limits)
    return chat
