"""Serve each operation as the method of the same name in `newt.v1.EventService`."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any, TypeAlias

import grpc
import msgspec
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from newt.v1 import events_pb2
from newt_gateway.access import bearer
from newt_gateway.adapters.dispatch import Caller, Operation, admit, perform
from newt_gateway.adapters.documents import read_body, read_query
from newt_gateway.adapters.telemetry import measured
from newt_gateway.errors import STATUSES, TooMany, database_unavailable
from newt_gateway.gateway import Gateway
from newtapi.frames import KnownFrame, Unknown, read_frame
from newtapi.responses import ExportRecord, HistoryEntry
from newtcore.codec import clean, encode, excerpt
from newtcore.errors import Invalid, NewtError, Unavailable
from newtinfra.rpc.convert import Converter
from newtinfra.settings.tables import Limits

log = logging.getLogger(__name__)

SERVICE = events_pb2.DESCRIPTOR.services_by_name["EventService"]

Context: TypeAlias = "grpc.aio.ServicerContext[bytes, bytes]"
# This maps a request's fields to the placeholders in the HTTP path that hold the same values.
_PATH_FIELDS = {"agent": "agent", "session": "key", "id": "id", "name": "name", "tenant": "tenant"}
_STREAMED: dict[str | None, Any] = {
    "frames": tuple[int | None, KnownFrame | Unknown],
    "history": HistoryEntry,
    "export": ExportRecord,
}
# An error's text is cut short: one character can take 12 bytes in a trailer, and clients accept only 8 KiB.
_ERROR_CHARS = 500


class _Stalled(Exception):
    """The caller has stopped reading its stream."""


class Method:
    """This base class parses and authenticates a request, and turns errors into gRPC statuses."""

    def __init__(self, operation: Operation, gateway: Gateway, limits: Limits) -> None:
        self._operation = operation
        self._gateway = gateway
        self._limits = limits
        self._method = SERVICE.methods_by_name[method_name(operation)]
        self._request = GetMessageClass(self._method.input_type)
        self._in_path = [name for name, mark in _PATH_FIELDS.items() if "{" + mark + "}" in operation.path]

    def _parse(self, data: bytes) -> Any:
        try:
            return self._request.FromString(data)
        except DecodeError:
            raise Invalid(f"the request is not a {self._method.input_type.name}, or is too deep") from None

    async def _admit(self, data: bytes, context: Context) -> tuple[Any, Caller]:
        request = self._parse(data)
        header = next(
            (value for name, value in context.invocation_metadata() or () if name == "authorization"), ""
        )
        token = bearer(str(header).encode(errors="replace"))
        names = {_PATH_FIELDS[field]: getattr(request, field) for field in self._in_path}
        return request, await admit(self._gateway, self._operation, Caller(token, **names))

    async def _write(self, context: Context, data: bytes) -> None:
        try:
            async with asyncio.timeout(2 * self._limits.request_seconds):
                await context.write(data)
        except TimeoutError:
            raise _Stalled from None

    @asynccontextmanager
    async def _refusing(self, context: Context) -> AsyncIterator[None]:
        try:
            yield
        except NewtError as error:
            if isinstance(error, Unavailable) and not self._gateway.feeds.closed:
                log.warning("%s failed: %s", self._method.name, error)
                error = database_unavailable(error)
            if isinstance(error, TooMany):
                context.set_trailing_metadata((("retry-after", str(error.retry_seconds)),))
            _, code = STATUSES[type(error)]
            await context.abort(grpc.StatusCode[code], clean(excerpt(str(error), _ERROR_CHARS)))
        except _Stalled:
            await context.abort(grpc.StatusCode.UNAVAILABLE, "the reader stalled (limits.request_seconds)")
        except grpc.aio.InternalError:
            raise asyncio.CancelledError from None  # A write found that the caller has gone.
        except Exception:
            log.exception("%s failed", self._method.name)
            await context.abort(grpc.StatusCode.INTERNAL, "internal error: the gateway's log has the cause")


class PublicMethod(Method):
    def __init__(self, operation: Operation, gateway: Gateway, limits: Limits) -> None:
        super().__init__(operation, gateway, limits)
        self._input = Converter(_request_type(operation, self._in_path), self._method.input_type)
        answer = _STREAMED.get(operation.streams) or operation.returns
        self._output: Converter[Any] = Converter(answer, self._method.output_type)

    def handler(self) -> "grpc.RpcMethodHandler[bytes, bytes]":
        if self._method.server_streaming:
            return grpc.unary_stream_rpc_method_handler(self._stream)
        return grpc.unary_unary_rpc_method_handler(self._unary)

    async def _unary(self, data: bytes, context: Context) -> bytes:
        async with self._refusing(context):
            answer = await measured("grpc", self._operation.name, self._perform(data, context))
            return self._output.dump(answer)

    async def _stream(self, data: bytes, context: Context) -> None:
        async with self._refusing(context):
            opening = measured("grpc", self._operation.name, self._perform(data, context))
            batches: AsyncGenerator[list[Any], None] = await opening
            async with aclosing(batches):
                first: list[Any] = await anext(batches, [])
                # The headers tell a feed's reader that it will miss no frame from now on.
                await context.send_initial_metadata(())
                await self._send(first, context)
                async for batch in batches:
                    await self._send(batch, context)
            if self._operation.streams == "frames" and self._gateway.feeds.closed:
                raise Unavailable("the gateway is stopping: follow again from the last `seq`")

    async def _send(self, batch: list[Any], context: Context) -> None:
        for item in batch:
            if self._operation.streams == "frames":
                item = item[0], read_frame(item[1])
            await self._write(context, self._output.dump(item))

    async def _perform(self, data: bytes, context: Context) -> Any:
        operation = self._operation
        request, caller = await self._admit(data, context)
        # The converter checks no limits, so the request goes on as JSON through the same checks as HTTP's.
        fields = msgspec.to_builtins(self._input.read(request))
        for name in self._in_path:
            del fields[name]
        if "into_agent" in fields:
            fields["agent"] = fields.pop("into_agent")
        given = [read_query(fields, operation.query)] if operation.query else []
        if operation.body:
            given.append(read_body(encode(fields), operation.body, self._limits))
        return await perform(self._gateway, operation, caller, *given)


def _request_type(operation: Operation, in_path: list[str]) -> type[msgspec.Struct]:
    """Build a request's type. In gRPC it holds the names from the HTTP path as well as the body or query."""
    given = operation.body or operation.query
    fields = [
        ("into_agent" if field.name == "agent" else field.name, field.type, field.default)
        for field in (msgspec.structs.fields(given) if given else ())
    ]
    named = [(name, str) for name in in_path]
    return msgspec.defstruct(operation.name, [*named, *fields], kw_only=True, omit_defaults=True)


def method_name(operation: Operation) -> str:
    return operation.name.title().replace("_", "")
