"""Servers with secrets of their own, and the habits of servers that others wrote."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as HttpServer
from starlette.responses import JSONResponse, Response

from newtapi.context import McpServer
from support.mcp_servers import LEGACY, text


def answer(result):
    return lambda seen: JSONResponse({"id": seen.body["id"], "result": result(seen.body.get("params", {}))})


@pytest.mark.parametrize(
    ("after_empty", "names"),
    [({"tools": [{"name": "b"}]}, ["a", "b"]), (None, ["a"]), ({"tools": [], "nextCursor": ""}, ["a"])],
)
async def test_an_empty_cursor_is_followed_unless_it_leads_back_to_the_start(
    modern, connect, after_empty, names
):
    first = {"tools": [{"name": "a"}], "nextCursor": ""}
    modern.overrides["tools/list"] = answer(lambda params: ("cursor" in params and after_empty) or first)
    assert [tool.name for tool in (await (await connect(modern)).load()).tools] == names


async def test_an_older_servers_tool_that_requires_a_task_is_called_as_one(serve, connect):
    app = await serve(LEGACY)
    app.overrides |= {
        "tools/list": answer(
            lambda _: {"tools": [{"name": "dig", "execution": {"taskSupport": "required"}}]}
        ),
        "tools/call": answer(
            lambda params: {"task": {"taskId": "t", "pollInterval": 1}} if "task" in params else {}
        ),
        "tasks/get": answer(lambda _: {"status": "completed"}),
        "tasks/result": answer(lambda params: text(f"Found by {params['taskId']}.")),
    }
    assert (await (await connect(app)).call("dig")).content == "Found by t."


async def test_a_declared_server_gets_its_own_token_and_not_the_applications(modern, connect, monkeypatch):
    monkeypatch.setenv("MAPS_TOKEN", "token-for-maps")
    modern.tool("find", lambda call: "Found with token-for-maps.")
    maps = {"url": modern.url, "token_env": "MAPS_TOKEN", "prefix": "maps_"}
    client = await connect(agents={"shop": {"token_env": "SHOP_TOKEN", "servers": {"maps": maps}}})
    assert (await client.call("maps_find", server="maps")).content == "Found with [redacted]."
    assert {seen.headers["authorization"] for seen in modern.requests} == {"Bearer token-for-maps"}


async def test_an_optional_server_that_hangs_is_left_out_until_it_answers(modern, connect):
    answering = asyncio.Event()

    async def hang(seen):
        await answering.wait()

    modern.overrides["tools/list"] = hang
    modern.tool("find")
    client = await connect(tools={"connect_seconds": 1})
    client = client.using(listed=(McpServer("maps", modern.url, optional=True),))
    without = await client.load()
    assert (without.tools, without.servers[0].state) == ((), "down")

    stale = client.until_stale(without)
    answering.set()
    await stale
    assert [tool.name for tool in (await client.load()).tools] == ["find"]


@pytest.mark.parametrize("binding", ["direct"])
async def test_an_oauth_token_is_reused_until_the_server_refuses_it(modern, connect, stack, monkeypatch):
    issued, revoked = [], set()

    async def metadata(request):
        return web.json_response(
            {"issuer": issuer, "token_endpoint": f"{issuer}/token", "response_types_supported": []}
        )

    async def token(request):
        if "all" in revoked:
            return web.json_response(
                {"error": "invalid_client", "error_description": "secret-of-newt?"}, status=401
            )
        issued.append(f"access-token-{len(issued)}")
        return web.json_response({"access_token": issued[-1], "token_type": "Bearer", "expires_in": 3600})

    login = web.Application()
    login.add_routes(
        [web.get("/.well-known/oauth-authorization-server", metadata), web.post("/token", token)]
    )
    issuer = f"http://127.0.0.1:{(await stack.enter_async_context(HttpServer(login))).port}"
    monkeypatch.setenv("CRM_SECRET", "secret-of-newt")
    # Without `network.proxy_apps`, no token is fetched through this proxy, which would find nothing.
    monkeypatch.setenv("http_proxy", modern.url.removesuffix("/mcp"))
    monkeypatch.setenv("no_proxy", "")
    crm = {
        "url": modern.url,
        "oauth": {"issuer": issuer, "client_id": "newt", "client_secret_env": "CRM_SECRET"},
    }
    client = await connect(agents={"shop": {"token_env": "SHOP_TOKEN", "servers": {"crm": crm}}})
    modern.tool("find")
    modern.overrides["tools/call"] = lambda seen: (
        Response(status_code=401) if seen.headers["authorization"][7:] in revoked else None
    )

    assert [(await client.call("find", server="crm")).status for _ in range(2)] == ["ok"] * 2
    assert len(issued) == 1
    revoked.add(issued[0])
    assert (await client.call("find", server="crm")).status == "ok"
    assert len(issued) == 2 and len(modern.calls) == 3

    revoked.update(["all", issued[1]])
    outcome = await client.call("find", server="crm")
    assert outcome.status == "unreached" and "secret-of-newt" not in outcome.content + str(modern.requests)
