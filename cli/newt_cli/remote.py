"""Connect a command to a running newt, and explain the failure if that is not possible."""

import logging
import os
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import httpx
import uvloop

from newt_cli import configuration
from newt_cli.addresses import own_address
from newt_cli.options import Where
from newtcore.errors import Invalid, Unavailable
from newtinfra.logs import configure_logging
from newtinfra.settings import Settings, secret
from newtinfra.settings.checks import check_url, suggestion
from newtinfra.settings.load import config_file
from newtinfra.settings.tables import Server
from newtkit.client import ApiError, Client, Unreachable

T = TypeVar("T")

_LOOPBACK = ("127.0.0.1", "::1", "localhost")


class Address(NamedTuple):
    url: str
    token: str
    token_env: str


def run(work: Coroutine[Any, Any, T]) -> T:
    configure_logging(logging.WARNING)
    return uvloop.run(work)


def url_of(server: Server) -> str:
    return f"{'https' if server.tls else 'http'}://{own_address(server.listen)}"


def settings_for(where: Where) -> Settings | None:
    """Load the configuration, or return None if the command was given a URL or there is no file."""
    named = where.config or os.environ.get("NEWT_CONFIG")
    return (
        configuration.load(where.config)
        if where.url is None and (named or config_file(None).exists())
        else None
    )


def find(where: Where, agent: str) -> Address:
    """Find newt's address and token.

    With --url the configuration is ignored, so that its tokens are never sent to another server.
    """
    url, variable, key = where.url, where.token_env or "NEWT_TOKEN", "--token-env"
    if url is not None:
        if where.config:
            raise Invalid("give either --url or --config, and not both")
        if not url.startswith(("http://", "https://")):
            raise Invalid("--url: expected a URL such as http://127.0.0.1:7878")
        check_url(url, "--url")
    elif settings := settings_for(where):
        require_agent(settings, agent)
        url = url_of(settings.server)
        if not where.token_env:
            variable, key = settings.agents[agent].token_env, f"agents.{agent}.token_env"
    else:
        url, key = url_of(Server()), "there is no server.toml here. Give --config, or --url and a token"
    token = secret(variable, key)
    if not (token.isascii() and token.isprintable()):
        raise Invalid(f"the token in {variable} is not printable ASCII")
    return Address(url.rstrip("/"), token, variable)


def require_agent(settings: Settings, agent: str) -> None:
    if agent not in settings.agents:
        raise Invalid(f"the configuration has no [agents.{agent}]{suggestion(agent, settings.agents)}")


def http_for(url: str, verify: bool = True) -> httpx.AsyncClient:
    parts = urlsplit(url)
    # Loading CA certificates is a good part of a short command's time, and plain HTTP needs none.
    trust = httpx.create_ssl_context(verify=verify and parts.scheme == "https")
    # Ignore any proxy for a loopback address, which a proxy could not reach.
    return httpx.AsyncClient(verify=trust, trust_env=parts.hostname not in _LOOPBACK, timeout=30)


@asynccontextmanager
async def connect(where: Where, agent: str) -> AsyncIterator[Client]:
    """Yield a client once newt has accepted the token. Reword the client's errors for the operator."""
    address = find(where, agent)
    try:
        async with http_for(address.url) as http:
            client = Client(address.url, agent, address.token, http=http)
            await anext(client.sessions(page_size=1), None)
            yield client
    except* Unreachable as errors:
        if "CERTIFICATE_VERIFY_FAILED" in str(errors.exceptions[0]):
            advice = "Give --url with the name in it, and SSL_CERT_FILE for a private authority"
            raise Unavailable(f"the certificate of {address.url} is not trusted. {advice}") from None
        raise Unavailable(f"no answer from {address.url}. Is `newt serve` running?") from None
    except* ApiError as refusals:
        raise Invalid(_reason(refusals.exceptions[0], address, agent)) from None


def _reason(error: BaseException, address: Address, agent: str) -> str:
    if not isinstance(error, ApiError):
        return str(error)
    if error.status == 401:
        return f"{address.url} has no agent `{agent}` that takes the token in {address.token_env}"
    return f"{error.message} (HTTP {error.status})"
