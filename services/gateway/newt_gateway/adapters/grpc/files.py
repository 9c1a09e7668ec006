"""Serve `UploadFile` and `GetFile`. A file travels as a stream of pieces, so that no message is large."""

from collections.abc import AsyncIterator
from contextlib import aclosing

import grpc

from newt.v1 import events_pb2
from newt_gateway.adapters.dispatch import perform
from newt_gateway.adapters.documents import read_query
from newt_gateway.adapters.grpc.methods import Context, Method
from newt_gateway.adapters.telemetry import measured
from newt_gateway.files import Download, Upload
from newtapi.requests import FileQuery
from newtapi.responses import Uploaded


class FileMethod(Method):
    def handler(self) -> "grpc.RpcMethodHandler[bytes, bytes]":
        if self._method.client_streaming:
            return grpc.stream_unary_rpc_method_handler(self._upload)
        return grpc.unary_stream_rpc_method_handler(self._download)

    async def _upload(self, messages: AsyncIterator[bytes], context: Context) -> bytes:
        async with self._refusing(context):
            first, caller = await self._admit(await anext(messages, b""), context)

            async def content() -> AsyncIterator[bytes]:
                yield first.data
                async for message in messages:
                    yield self._parse(message).data

            query = {name: getattr(first, name) for name in FileQuery.__struct_fields__}
            given = read_query(query, FileQuery), Upload(first.media_type, None, content())
            storing = perform(self._gateway, self._operation, caller, *given)
            stored: Uploaded = await measured("grpc", self._operation.name, storing)
            answer = events_pb2.UploadFileResponse(
                id=stored.id, media_type=stored.media_type, bytes=stored.bytes
            )
            return answer.SerializeToString()

    async def _download(self, data: bytes, context: Context) -> None:
        async with self._refusing(context):
            _, caller = await self._admit(data, context)
            finding = perform(self._gateway, self._operation, caller)
            found: Download = await measured("grpc", self._operation.name, finding)
            async with aclosing(found.content):
                async for chunk in found.content:
                    piece = events_pb2.GetFileResponse(
                        name=found.file.name, media_type=found.file.media_type, data=chunk
                    )
                    await self._write(context, piece.SerializeToString())
