"""This adapter posts webhooks to applications over HTTP."""

import hashlib
import hmac
import time
from base64 import b64encode
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import aiohttp

from newtcore.errors import Unavailable
from newtinfra.settings import SettingsError
from newtinfra.settings.agents import Agent

# This is shorter than servers' idle timeouts, so we never post on a connection as the server closes it.
_IDLE_SECONDS = 1.5


class HttpEndpoints:
    def __init__(self, http: aiohttp.ClientSession, agents: Mapping[str, Agent]) -> None:
        self._http = http
        self._targets = {
            name: (agent.webhook, _token(name, agent)) for name, agent in agents.items() if agent.webhook
        }

    async def post(self, agent: str, body: bytes) -> None:
        url, token = self._targets[agent]
        headers = _headers(token, body)
        try:
            async with self._http.post(url, data=body, headers=headers, allow_redirects=False) as response:
                status = response.status
        except aiohttp.ClientConnectorError as error:
            raise Unavailable(str(error)) from None
        except aiohttp.ClientHttpProxyError as error:
            raise Unavailable(f"the proxy refused to connect (HTTP {error.status})") from None
        except aiohttp.ClientError as error:
            # Its message may quote the URL's query, or what the server sent.
            raise Unavailable(f"the request failed ({type(error).__name__})") from None
        # The answer's body stays out of the error too, since a server may echo the token or the message.
        if 300 <= status < 400:
            raise Unavailable(f"the endpoint answered {status}, and newt follows no redirect")
        if not 200 <= status < 300:
            raise Unavailable(f"the endpoint answered {status}")


def _token(name: str, agent: Agent) -> str:
    token = agent.app_token(name)
    if not (token.isascii() and token.isprintable()):
        raise SettingsError(f"agents.{name}: its token holds a character that an HTTP header cannot carry")
    return token


def _headers(token: str, body: bytes) -> dict[str, str]:
    """Sign the request as the Standard Webhooks specification says, with the token's bytes as the key."""
    # A body names its turn and is the same at each attempt, so its hash lets the app recognise a repeat.
    message_id, now = f"msg_{hashlib.sha256(body).hexdigest()[:32]}", str(int(time.time()))
    signature = hmac.digest(token.encode(), f"{message_id}.{now}.".encode() + body, "sha256")
    return {
        "Authorization": f"Bearer {token}",
        "Content-Type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{b64encode(signature).decode()}",
    }


@asynccontextmanager
async def open_endpoints(
    agents: Mapping[str, Agent], *middlewares: aiohttp.ClientMiddlewareType
) -> AsyncIterator[HttpEndpoints]:
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
        middlewares=middlewares,
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
    ) as http:
        yield HttpEndpoints(http, agents)
