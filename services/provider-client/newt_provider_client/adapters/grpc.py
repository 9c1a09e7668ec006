"""Serve the `Models` and `ContextProviders` ports as `newt.v1.ModelService` and `ContextService`."""

from contextlib import AbstractAsyncContextManager, closing

from newtapi.records import Attempt
from newtcore.ports.context import ContextProviders
from newtcore.ports.model import ModelRequest, Models
from newtinfra.deltas import MergedText
from newtinfra.rpc import methods
from newtinfra.rpc.endpoints import Endpoints, Responses
from newtinfra.rpc.methods import Attempted, Delta, ModelUpdate, Replied, Reset, Started
from newtinfra.rpc.server import serve_internal
from newtinfra.settings import Settings


def serve_provider_client(
    settings: Settings, models: Models, providers: ContextProviders
) -> AbstractAsyncContextManager[int]:
    """Serve on `[cluster] provider_client_listen` while open, and yield the port."""

    async def complete(responses: Responses[ModelUpdate], request: ModelRequest) -> None:
        with closing(MergedText(_Sender(responses))) as listener:
            reply = await models.complete(request, listener)
            listener.flush()
        responses.put(Replied(reply), urgent=True)

    endpoints = Endpoints(settings)
    endpoints.streaming(methods.COMPLETE, complete)
    endpoints.unary(methods.GET_BOOTSTRAP, providers.bootstrap)
    endpoints.unary(methods.GET_TURN, providers.turn)
    endpoints.unary(methods.GET_PAGES, providers.pages)
    return serve_internal(settings, "provider_client_listen", endpoints)


class _Sender:
    def __init__(self, responses: Responses[ModelUpdate]) -> None:
        self._responses = responses

    def started(self) -> None:
        self._responses.put(Started())

    def text(self, delta: str) -> None:
        self._responses.put(Delta(delta), urgent=True)  # `MergedText` has already batched the text.

    def reset(self) -> None:
        self._responses.put(Reset())

    def attempt(self, attempt: Attempt) -> None:
        self._responses.put(Attempted(attempt))
