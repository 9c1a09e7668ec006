"""Ask context providers over HTTP."""

import asyncio
from codecs import BOM_UTF8
from collections.abc import Mapping
from typing import TypeVar

import aiohttp

from newt_provider_client.adapters.http import (
    ERROR_BYTES,
    Http,
    describe,
    dropped,
    endpoint,
    header_safe,
    quoted,
    read_up_to,
)
from newt_provider_client.telemetry import observed_context_request
from newtapi.content import Parent
from newtapi.context import Bootstrap, Key, Page, TurnContext
from newtcore.codec import Value, decode, encode, nested_deeper
from newtcore.errors import Invalid, Unavailable
from newtcore.workspace.pages import check_pages
from newtinfra.logs import own_words
from newtinfra.settings.agents import Agent
from newtinfra.settings.tables import Limits


class _Request(Value, frozen=True):
    session: str
    tenant: str | None = None
    keys: tuple[Key, ...] | None = None
    parent: Parent | None = None


class Pages(Value, frozen=True, forbid_unknown_fields=True):
    pages: tuple[Page, ...]


Answer = TypeVar("Answer", Bootstrap, TurnContext, Pages)


class _App:
    def __init__(self, name: str, agent: Agent, base: str) -> None:
        variable = "app_token_env" if agent.app_token_env else "token_env"
        self.token = header_safe(agent.app_token(name), f"agents.{name}.{variable}")
        self.urls = {
            path: endpoint(base, path, f"agents.{name}.context_provider")
            for path in ("/bootstrap", "/turn", "/pages")
        }

    async def request(
        self, session: aiohttp.ClientSession, path: str, body: bytes | None
    ) -> aiohttp.ClientResponse:
        headers = {"Authorization": f"Bearer {self.token}"}
        if body is not None:
            headers["Content-Type"] = "application/json"
        method = "GET" if body is None else "POST"
        return await session.request(
            method, self.urls[path], data=body, headers=headers, allow_redirects=False
        )


class HttpContextProviders:
    def __init__(self, http: Http, agents: Mapping[str, Agent], limits: Limits) -> None:
        self._http = http
        self._limits = limits
        self._apps = {
            name: _App(name, agent, agent.context_provider)
            for name, agent in agents.items()
            if agent.context_provider
        }

    async def bootstrap(self, agent: str) -> Bootstrap:
        return await self._ask(agent, "/bootstrap", None, Bootstrap)

    async def turn(
        self, agent: str, session: str, tenant: str | None = None, parent: Parent | None = None
    ) -> TurnContext:
        return await self._ask(agent, "/turn", encode(_Request(session, tenant, parent=parent)), TurnContext)

    async def pages(
        self, agent: str, session: str, keys: tuple[Key, ...], tenant: str | None = None
    ) -> tuple[Page, ...]:
        return (await self._ask(agent, "/pages", encode(_Request(session, tenant, keys)), Pages)).pages

    async def _ask(self, agent: str, path: str, body: bytes | None, kind: type[Answer]) -> Answer:
        app = self._apps.get(agent)
        if app is None:
            raise Unavailable(f"context provider for `{agent}`: none in the provider-client's settings")
        try:
            async with asyncio.timeout(self._limits.context_seconds):
                data = await self._fetch(app, path, body)
            if nested_deeper(data, depth := self._limits.json_depth):
                raise Unavailable(f"the answer is nested more than {depth} deep (limits.json_depth)")
            answer = decode(data.removeprefix(BOM_UTF8), kind)
            if not isinstance(answer, Bootstrap):
                check_pages(answer.pages or ())
        except aiohttp.ClientError as error:
            failure = Unavailable(describe(error))
        except TimeoutError:
            seconds = self._limits.context_seconds
            failure = Unavailable(f"no answer within {seconds:g} s (limits.context_seconds)")
        except Invalid as error:
            fault = own_words(error.__cause__ or error)
            failure = Unavailable(f"bad answer: {quoted(str(error), app.token)}", f"bad answer: {fault}")
        except Unavailable as error:
            failure = error
        else:
            return answer
        where = f"context provider for `{agent}`: {path}"
        raise Unavailable(f"{where}: {failure}", f"{where}: {failure.unquoted}")

    async def _fetch(self, app: _App, path: str, body: bytes | None) -> bytes:
        try:
            response = await app.request(self._http.pooled, path, body)
        except aiohttp.ClientError as error:
            if not dropped(error):
                raise
            # All three calls only read, so sending one twice does no harm.
            response = await app.request(self._http.fresh, path, body)
        async with response:
            if not 200 <= response.status < 300:
                text = (await read_up_to(response, ERROR_BYTES)).decode(errors="replace")
                status = f"HTTP {response.status}"
                raise Unavailable(f"{status}: {quoted(text, app.token)}", status)
            limit = self._limits.answer_bytes
            declared_size = response.content_length or 0
            if declared_size > limit or len(data := await read_up_to(response, limit)) > limit:
                raise Unavailable(f"the answer is larger than {limit} bytes (limits.answer_bytes)")
            return data


class ObservedProviders(HttpContextProviders):
    async def _ask(self, agent: str, path: str, body: bytes | None, kind: type[Answer]) -> Answer:
        with observed_context_request(agent, path):
            return await super()._ask(agent, path, body, kind)
