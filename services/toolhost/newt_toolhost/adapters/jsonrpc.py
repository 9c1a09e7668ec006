"""Both transports share this code: JSON-RPC framing, progress, and the SDK's `Dispatcher` contract.

The SDK's own transports cost several times as much per call, cannot say whether a failed request
was sent, and fail on a lone surrogate.
"""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

import anyio
import anyio.abc
import msgspec
from mcp import MCPError
from mcp.shared.dispatcher import CallOptions, OnNotify, OnNotifyIntercept, OnRequest, ProgressFnT
from mcp_types import METHOD_NOT_FOUND

from newt_toolhost.transport import Unreadable
from newtcore import codec
from newtcore.codec import JsonObject
from newtcore.errors import Invalid
from newtinfra.settings.tables import Limits

log = logging.getLogger(__name__)

RequestId = int | str
_SHORTEST_SECRET = 6  # A shorter value, such as "1" or "true", is a setting and no secret.


class Error(msgspec.Struct):
    code: int = 0
    message: str = ""
    data: Any = None


class Message(msgspec.Struct):
    id: RequestId | None = None
    method: str | None = None
    params: JsonObject | None = None
    result: JsonObject | None = None
    error: Error | None = None


def parse(data: bytes, limits: Limits) -> Message:
    if codec.nested_deeper(data, limits.json_depth):
        raise Unreadable(f"the answer is nested more than {limits.json_depth} deep (limits.json_depth)")
    try:
        return codec.decode(data, Message)
    except Invalid as error:
        raise Unreadable(f"the answer is not JSON-RPC: {error}") from None


def without(message: Message, secret: str) -> Message:
    """Return the message with the secret replaced in all of its texts."""

    def redacted(value: Any) -> Any:
        if isinstance(value, dict):
            return {redacted(key): redacted(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [redacted(inner) for inner in value]
        return value.replace(secret, "[redacted]") if isinstance(value, str) else value

    if len(secret) < _SHORTEST_SECRET or codec.encode(secret)[1:-1] not in codec.encode(message):
        return message
    return msgspec.convert(redacted(msgspec.to_builtins(message)), Message)


def frame(**fields: object) -> bytes:
    return codec.encode({"jsonrpc": "2.0", **{k: v for k, v in fields.items() if v is not None}})


class JsonRpcTransport(ABC):
    def __init__(self, secrets: Iterable[str], limits: Limits) -> None:
        self.limits = limits
        self._warned = False
        self._secrets = [secret for secret in secrets if len(secret) >= _SHORTEST_SECRET]
        self._ids = count(1)
        self._progress: dict[RequestId, ProgressFnT] = {}
        self._intercept: OnNotifyIntercept | None = None
        self.lost = asyncio.Event()

    @abstractmethod
    async def _exchange(self, request_id: RequestId, request: bytes, headers: Mapping[str, str]) -> Message:
        """Send a request and return its response."""

    @abstractmethod
    def _can_reply(self) -> bool:
        """Return False if the server sends requests faster than it takes the replies."""

    @abstractmethod
    def _send_soon(self, message: bytes) -> None:
        """Send a message that nobody waits for."""

    @abstractmethod
    async def notify(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> None: ...

    def _cancel(self, request_id: RequestId) -> None:
        self._send_soon(frame(method="notifications/cancelled", params={"requestId": request_id}))

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> JsonObject:
        opts = opts or {}
        request_id = opts.get("request_id") or next(self._ids)
        if on_progress := opts.get("on_progress"):
            self._progress[request_id] = on_progress
            params = params or {}
            params = {**params, "_meta": {**params.get("_meta", {}), "progressToken": request_id}}
        request = frame(id=request_id, method=method, params=params)
        try:
            response = await self._exchange(request_id, request, opts.get("headers", {}))
        except asyncio.CancelledError:
            if opts.get("cancel_on_abandon", True):
                self._cancel(request_id)
            raise
        finally:
            self._progress.pop(request_id, None)
        if error := response.error:
            raise MCPError(
                error.code, codec.excerpt(self.redact(error.message), self.limits.result_chars), error.data
            )
        if response.result is None:
            raise Unreadable("the answer has neither a result nor an error")
        return response.result

    async def _handle_incoming(self, message: Message) -> None:
        """Handle a request or a notification from the server."""
        if message.id is not None:
            if not self._can_reply():
                return
            if message.method == "ping":
                self._send_soon(frame(id=message.id, result={}))
            else:
                refusal = {"code": METHOD_NOT_FOUND, "message": "newt takes no requests in mid-call"}
                self._send_soon(frame(id=message.id, error=refusal))
        elif message.method == "notifications/progress":
            await self._progressed(message.params or {})
        elif message.method and self._intercept:
            self._intercept(message.method, message.params)

    async def _progressed(self, params: JsonObject) -> None:
        try:
            report = msgspec.convert(params, _Progress)
        except msgspec.ValidationError as error:
            self._warn_once(f"ignoring a malformed progress notification: {error}")
            return
        if on_progress := self._progress.get(report.progress_token):
            await on_progress(report.progress, report.total, report.message)

    def _warn_once(self, message: str) -> None:
        """Log only the first warning, so that a server that keeps sending nonsense cannot fill the log."""
        if not self._warned:
            log.warning("%s", message)
        self._warned = True

    async def run(
        self,
        on_request: OnRequest,
        on_notify: OnNotify,
        on_notify_intercept: OnNotifyIntercept | None = None,
        *,
        task_status: anyio.abc.TaskStatus[None] = anyio.TASK_STATUS_IGNORED,
    ) -> None:
        # The SDK's session needs only the notifications of subscriptions, which it gets from the intercept.
        self._intercept = on_notify_intercept
        task_status.started()
        await self.lost.wait()

    def redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[redacted]")
        return text


class _Progress(msgspec.Struct, rename="camel"):
    progress_token: RequestId
    progress: float
    total: float | None = None
    message: str | None = None
