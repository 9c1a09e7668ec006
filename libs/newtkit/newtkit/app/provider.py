"""Serve the three endpoints of a context provider: /bootstrap, /turn and /pages."""

from collections.abc import Awaitable, Callable
from hashlib import sha256
from typing import TypeVar
from urllib.parse import quote

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from newtapi.base import encode, restore
from newtapi.content import Parent
from newtapi.context import EVERY_PAGE, Bootstrap, Key, McpServer, Skill, TurnContext
from newtkit.app.definition import AgentDefinition, turn_of
from newtkit.app.handlers import Customer, listed
from newtkit.app.serving import refusal

Body = TypeVar("Body")


class _TurnRequest(msgspec.Struct):
    session: str
    tenant: str | None = None
    parent: Parent | None = None


class _PagesRequest(msgspec.Struct):
    session: str
    keys: tuple[Key, ...]
    tenant: str | None = None


class ContextProvider:
    def __init__(self, agent: AgentDefinition, url: str | None) -> None:
        if url is not None and not url.startswith(("http://", "https://")):
            raise ValueError("url must start with http:// or https://")
        self._agent = agent
        self._url = url
        # A skill in the bootstrap can be only one text, so skills with files are served over MCP.
        skills = tuple(Skill(s.name, s.description, s.content) for s in agent.skills if not s.files)
        self._bootstrap = msgspec.structs.replace(agent.bootstrap, skills=skills)
        # The tools are not in the bootstrap, but they count towards its version, so that newt lists them
        # again.
        tools = [tool.listing.model_dump(mode="json") for tool in agent.tools.values()]
        self._content = sha256(encode([self._bootstrap, tools, agent.skills])).digest()

    def routes(self) -> list[Route]:
        return [
            Route("/bootstrap", self._get_bootstrap),
            _post("/turn", _TurnRequest, self._turn),
            _post("/pages", _PagesRequest, self._pages),
        ]

    async def _get_bootstrap(self, request: Request) -> Response:
        own = McpServer(self._agent.name, self._mcp_url(request), auth="agent_token")
        bootstrap: Bootstrap = msgspec.structs.replace(
            self._bootstrap, version=self._version(request), mcp_servers=(own, *self._bootstrap.mcp_servers)
        )
        return _json(bootstrap)

    async def _turn(self, request: Request, body: _TurnRequest) -> TurnContext:
        agent, customer = self._agent, Customer(body.session, body.tenant)
        turn = await turn_of(agent.turn, customer._replace(parent=body.parent))
        pages = None if agent.lazy_pages else tuple(await agent.pages.render(customer, EVERY_PAGE))
        return TurnContext(
            self._version(request),
            pages,
            turn.pinned,
            turn.instructions,
            listed(turn.constraints),
            dict(turn.credentials),
            tools=None if turn.tools is None else listed(turn.tools),
            model=turn.model,
            timezone=turn.timezone,
        )

    async def _pages(self, request: Request, body: _PagesRequest) -> object:
        return {"pages": await self._agent.pages.render(Customer(body.session, body.tenant), body.keys)}

    def _version(self, request: Request) -> str:
        return sha256(self._content + self._mcp_url(request).encode()).hexdigest()[:16]

    def _mcp_url(self, request: Request) -> str:
        return f"{(self._url or _reached_at(request)).rstrip('/')}/mcp"


def _reached_at(request: Request) -> str:
    """Work out the URL by which newt reached this app.

    The headers can be believed: only a caller with the token gets here, and the answer goes to it alone.
    """

    def forwarded(name: str) -> str:
        return request.headers.get(f"x-forwarded-{name}", "").partition(",")[0].strip()

    # This holds the server's root path, followed by the prefix of each mount.
    path = quote(request.scope.get("root_path", ""))
    prefix = forwarded("prefix").rstrip("/")
    # The server's root path already is the proxy's prefix, which must not appear twice.
    if prefix == request.scope.get("app_root_path", path):
        prefix = ""
    scheme, host = forwarded("proto") or request.url.scheme, forwarded("host") or request.url.netloc
    return f"{scheme}://{host}{prefix}{path}"


def _post(path: str, kind: type[Body], answer: Callable[[Request, Body], Awaitable[object]]) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            body = restore(await request.body(), kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            return refusal(400, str(error))
        return _json(await answer(request, body))

    return Route(path, endpoint, methods=["POST"])


def _json(value: object) -> Response:
    return Response(encode(value), media_type="application/json", headers={"cache-control": "no-store"})
