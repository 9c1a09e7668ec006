"""Wire the provider-client."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from newt_provider_client.adapters.context import HttpContextProviders, ObservedProviders
from newt_provider_client.adapters.host import HttpHost
from newt_provider_client.adapters.http import open_http
from newt_provider_client.adapters.transcription import TranscriptionHost
from newt_provider_client.chains import Chains, OpenRoute
from newt_provider_client.slots import Slots
from newt_provider_client.telemetry import observed_route
from newt_provider_client.wire.anthropic import Anthropic
from newt_provider_client.wire.chat import Chat
from newt_provider_client.wire.clouds import BedrockClaude, VertexClaude
from newt_provider_client.wire.dialect import Dialect, new_cache
from newt_provider_client.wire.gemini import Gemini
from newt_provider_client.wire.responses import Responses
from newtcore.ports.context import ContextProviders
from newtcore.ports.model import Models
from newtinfra.proxies import app_middlewares
from newtinfra.settings import Settings
from newtinfra.settings.hosts import TRANSCRIPTION
from newtinfra.settings.routes import Route, transcription_alias
from newtinfra.telemetry import observed

DIALECTS: dict[str, type[Dialect]] = {
    "anthropic-messages": Anthropic,
    "openai-responses": Responses,
    "openai-chat": Chat,
    "gemini": Gemini,
}
_CLOUD_CLAUDES: dict[str, type[Dialect]] = {"bedrock": BedrockClaude, "vertex": VertexClaude}


def _dialect(route: Route) -> type[Dialect]:
    if route.protocol == "anthropic-messages":
        return _CLOUD_CLAUDES.get(route.host, Anthropic)
    return DIALECTS[route.protocol]


@dataclass(frozen=True)
class ProviderClient:
    models: Models
    providers: ContextProviders


@asynccontextmanager
async def open_provider_client(settings: Settings) -> AsyncIterator[ProviderClient]:
    """Start the provider-client. Raise `SettingsError` if a model's key or an app's token is missing."""
    async with open_http() as http, open_http(*app_middlewares(settings)) as app_http:
        cache = new_cache()
        routes = {
            name: OpenRoute(
                name,
                TranscriptionHost(http, name, route)
                if route.protocol == TRANSCRIPTION
                else HttpHost(http, name, _dialect(route)(route, cache), settings.limits),
                Slots(route.max_concurrent, route.max_retry_wait_seconds),
                route.max_retry_wait_seconds,
            )
            for name, route in settings.routes.items()
        }
        kind = ObservedProviders if observed(settings) else HttpContextProviders
        providers = kind(app_http, settings.agents, settings.limits)
        if observed(settings):
            routes = {name: observed_route(route, settings.routes[name]) for name, route in routes.items()}
        chains = {alias: [routes[name] for name in model.chain] for alias, model in settings.models.items()}
        for name, route in settings.routes.items():
            if route.protocol == TRANSCRIPTION:
                chains[transcription_alias(name)] = [routes[name]]
        yield ProviderClient(Chains(chains), providers)
