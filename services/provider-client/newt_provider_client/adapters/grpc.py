"""The `Models` and `ContextProviders` ports, served as `newt.v1.ModelService` and `ContextService`."""

from contextlib import AbstractAsyncContextManager, closing

from newtcore.context import ContextProviders
from newtcore.model import ModelRequest, Models
from newtinfra.deltas import MergedText
from newtinfra.rpc import methods
from newtinfra.rpc.endpoints import Endpoints, Outbox
from newtinfra.rpc.methods import Delta, ModelUpdate, Replied, Reset, Started
from newtinfra.rpc.server import serve_internal
from newtinfra.settings import Settings


def serve_provider_client(
    settings: Settings, models: Models, providers: ContextProviders
) -> AbstractAsyncContextManager[int]:
    """Serves on `[cluster] provider_client_listen` while open, and gives the port."""

    async def complete(outbox: Outbox[ModelUpdate], request: ModelRequest) -> None:
        with closing(MergedText(_Sender(outbox))) as listener:
            reply = await models.complete(request, listener)
            listener.flush()
        outbox.put(Replied(reply))

    endpoints = Endpoints()
    endpoints.exchange(methods.COMPLETE, complete)
    endpoints.unary(methods.GET_BOOTSTRAP, providers.bootstrap)
    endpoints.unary(methods.GET_TURN, providers.turn)
    endpoints.unary(methods.GET_PAGES, providers.pages)
    return serve_internal(settings, "provider_client_listen", endpoints)


class _Sender:
    def __init__(self, outbox: Outbox[ModelUpdate]) -> None:
        self._outbox = outbox

    def started(self) -> None:
        self._outbox.put(Started())

    def text(self, delta: str) -> None:
        self._outbox.put(Delta(delta))
        self._outbox.hurry()  # it is merged already

    def reset(self) -> None:
        self._outbox.put(Reset())
