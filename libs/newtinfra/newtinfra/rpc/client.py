"""`Peer` calls another of newt's services over gRPC. It raises newtcore's errors, and none of gRPC's."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from typing import Any, Generic, Self

import grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse

from newt.v1.multiplex_pb2 import Start
from newtcore.errors import CutOff, Invalid, NewtError, NotSent, Overflow, Unavailable
from newtinfra.rpc.methods import CALLS, COMPLETE, WATCHES, Method, Request, Response
from newtinfra.rpc.stream import Answers, Stream
from newtinfra.rpc.streams import Streams
from newtinfra.rpc.transport import Options, keepalive, request_limit
from newtinfra.settings import Settings
from newtinfra.telemetry.hops import Calling

_OPTIONS: Options = {
    "grpc.enable_http_proxy": 0,  # A proxy from the environment would be handed the token.
    "grpc.service_config_disable_resolution": 1,  # DNS must not be able to turn on retries.
    "grpc.lb_policy_name": "round_robin",
    "grpc.use_local_subchannel_pool": 1,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 500,
    "grpc.min_reconnect_backoff_ms": 5000,  # Despite its name, this limits one attempt to connect.
    "grpc.dns_min_time_between_resolutions_ms": 1000,
    "grpc.enable_channelz": 0,
}
# The wait for a connection is counted in polls, so that a stall of this process uses up only one.
_POLL_SECONDS = 0.1
_POLLS = 50  # Together these last as long as one attempt to connect.
_POLLS_AFTER_FAILURE = 10  # This outlasts gRPC's backoff, so that a peer that is back gets a new attempt.
_HEALTH = "/grpc.health.v1.Health/Check"
_PING_SECONDS = 1


class OpenCall(Generic[Response]):
    """This is a running call. Iterating gives its responses, and then raises its error if it has one."""

    def __init__(
        self, peer: str, method: Method[Any, Response], stream: Stream, number: int, answers: Answers
    ) -> None:
        self._peer = peer
        self._load = method.response.load
        self._answers = answers
        self.cancel = partial(stream.cancel, number)  # Responses may come until the server stops the call.

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Response:
        if (answer := await self._answers.get()) is None:
            raise StopAsyncIteration
        if isinstance(answer, NewtError):
            raise answer
        try:
            return self._load(answer)
        except Invalid as error:
            raise CutOff(f"{self._peer} sent what this version cannot read: {error}") from None


class Peer:
    """This is a client of another service. Only `ping` has a timeout, and no tool call is repeated."""

    def __init__(self, settings: Settings, name: str, address: str) -> None:
        self._name = f"{name} at {address}"
        self._limit = request_limit(settings)
        token = grpc.aio.Metadata(("authorization", f"Bearer {settings.cluster.tokens()[0]}"))
        self._channel = _channel(settings, f"dns:///{address}")
        self._check: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(_HEALTH)
        self._calls, self._watches = (
            Streams(self._name, partial(self._channel.stream_stream(path), metadata=token))
            for path in (CALLS, WATCHES)
        )
        self._connecting: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._connecting:
            self._connecting.cancel()
        await self._channel.close()
        await self._calls.close()
        await self._watches.close()

    async def ping(self) -> None:
        """Raise `Unavailable` unless a replica takes calls, and `TimeoutError` if nothing answers."""
        try:
            answer = await self._check(b"", timeout=_PING_SECONDS)
        except grpc.aio.AioRpcError as error:
            if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
                raise TimeoutError(f"{self._name} did not answer within {_PING_SECONDS} s") from None
            raise Unavailable(f"{self._name}: {error.code().name}: {error.details()}") from None
        if HealthCheckResponse.FromString(answer).status != HealthCheckResponse.SERVING:
            raise Unavailable(f"{self._name} is stopping")

    async def ask(self, method: Method[Request, Response], request: Request) -> Response:
        async with self.call(method, request) as call:
            responses = [response async for response in call]
        if not responses:
            raise CutOff(f"{self._name} ended a call without its answer")
        return responses[0]

    @asynccontextmanager
    async def call(
        self, method: Method[Request, Response], request: Request, *, watch: bool = False
    ) -> AsyncIterator[OpenCall[Response]]:
        """Start a call, which leaving the block cancels. A `watch` outlasts turns, so it is not traced."""
        with nullcontext(b"") if watch else Calling(method.path) as scope:
            if self._channel.get_state() is not grpc.ChannelConnectivity.READY:
                await self._connect()
            call = self._start(
                await (self._watches if watch else self._calls).choose(), method, request, scope
            )
            try:
                yield call
            finally:
                call.cancel()

    def _start(
        self, stream: Stream, method: Method[Request, Response], request: Request, scope: bytes
    ) -> OpenCall[Response]:
        kept = 0
        if method.kept and (kept := stream.keep(method.kept.get(request))):
            request = method.kept.put(request, b"")
        data = method.request.dump(request)
        start = Start(method=method.path, request=data, scope=scope, kept=kept).SerializeToString()
        if len(start) > self._limit:
            # A retry would not help. A model call raises `Overflow`, so that the turn shortens its prompt.
            kind = Overflow if method.path == COMPLETE.path else Invalid
            raise kind(
                f"a request of {len(start)} bytes is more than the {self._limit} that {self._name} takes"
            )
        return OpenCall(self._name, method, stream, *stream.start(start))

    async def _connect(self) -> None:
        # All callers share one wait, because gRPC keeps each abandoned wait until the state next changes.
        if self._connecting is None or self._connecting.done():
            self._connecting = asyncio.create_task(self._channel.channel_ready())
        connecting = self._connecting
        for polls in range(1, _POLLS + 1):
            await asyncio.wait([connecting], timeout=_POLL_SECONDS)
            if (state := self._channel.get_state()) is grpc.ChannelConnectivity.READY:
                return
            failed = state is grpc.ChannelConnectivity.TRANSIENT_FAILURE
            if connecting.done() or (failed and polls >= _POLLS_AFTER_FAILURE):
                break
        raise NotSent(f"{self._name}: UNAVAILABLE: cannot connect (check its address and TLS in [cluster])")


def _channel(settings: Settings, target: str) -> grpc.aio.Channel:
    options = _OPTIONS | keepalive(settings)
    if (tls := settings.cluster.tls) is None:
        return grpc.aio.insecure_channel(target, list(options.items()))
    if tls.server_name:
        options["grpc.ssl_target_name_override"] = tls.server_name
    credentials = grpc.ssl_channel_credentials(tls.read("ca") if tls.ca else None)
    return grpc.aio.secure_channel(target, credentials, list(options.items()))
