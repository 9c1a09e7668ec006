"""Applications' webhook endpoints, over HTTP."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import aiohttp

from newtcore.errors import Unavailable
from newtinfra.settings import SettingsError
from newtinfra.settings.agents import Agent

_IDLE_SECONDS = 1.5  # less than servers allow, so that we never post on a connection as they close it


class HttpEndpoints:
    def __init__(self, http: aiohttp.ClientSession, agents: Mapping[str, Agent]) -> None:
        self._http = http
        self._targets = {
            name: (agent.webhook, _headers(name, agent)) for name, agent in agents.items() if agent.webhook
        }

    async def post(self, agent: str, body: bytes) -> None:
        url, headers = self._targets[agent]
        try:
            async with self._http.post(url, data=body, headers=headers, allow_redirects=False) as response:
                status = response.status
        except aiohttp.ClientConnectorError as error:
            raise Unavailable(str(error)) from None
        except aiohttp.ClientError as error:
            # Its message may quote the URL's query, or what the server sent.
            raise Unavailable(f"the request failed ({type(error).__name__})") from None
        # Not the answer's body either: servers echo the credential and the text that they were sent.
        if 300 <= status < 400:
            raise Unavailable(f"the endpoint answered {status}, and newt follows no redirect")
        if not 200 <= status < 300:
            raise Unavailable(f"the endpoint answered {status}")


def _headers(name: str, agent: Agent) -> dict[str, str]:
    token = agent.app_token(name)
    if not (token.isascii() and token.isprintable()):
        raise SettingsError(f"agents.{name}: its token holds a character that an HTTP header cannot carry")
    return {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}


@asynccontextmanager
async def open_endpoints(agents: Mapping[str, Agent]) -> AsyncIterator[HttpEndpoints]:
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
    ) as http:
        yield HttpEndpoints(http, agents)
