"""A server's bad moment, or one bad request, leaves no lasting harm."""

import asyncio
import json
import math
import sys

import psutil
import pytest
from mcp import MCPError
from starlette.responses import JSONResponse, Response

from newtcore.errors import Unavailable
from support.mcp_servers import LEGACY, MODERN, approval
from support.newt import alive, until

HANGING_SERVER = r"""
import json, os, sys, time
for line in sys.stdin:
    request = json.loads(line)
    if request.get("params", {}).get("name") == "hang":
        time.sleep(120)
    result = {
        "initialize": {
            "protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "a", "version": "1"}
        },
        "tools/list": {"tools": [{"name": "hang"}, {"name": "pid"}]},
        "tools/call": {"content": [{"type": "text", "text": str(os.getpid())}]},
    }.get(request["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "No."}}
    if "id" in request:
        print(json.dumps({"id": request["id"], **answer}), flush=True)
"""


@pytest.fixture
def binding():
    return "direct"


@pytest.mark.parametrize("how", ["dropped", "500"])
async def test_one_failed_probe_does_not_downgrade_the_protocol(modern, connect, how):
    def fail_once(seen):
        del modern.overrides["server/discover"]
        if how == "dropped":
            modern.cut()
        return Response("Oops.", 500)

    modern.overrides["server/discover"] = fail_once
    modern.tool("pay", lambda call: approval("Pay?"))
    assert (await (await connect(modern)).call("pay")).status == "question"
    assert not modern.seen("initialize")


async def test_a_server_that_fails_every_probe_works_and_is_upgraded_once_it_answers_one(modern, connect):
    modern.overrides["server/discover"] = lambda seen: Response("Oops.", 500)
    modern.tool("a")
    client = await connect(modern)
    stale = client.until_stale(await client.load())
    assert (await client.call("a")).status == "ok"

    modern.overrides.clear()
    await stale

    assert (await client.call("a")).status == "ok"
    assert [seen.headers["mcp-protocol-version"] for seen in modern.seen("tools/call")] == [LEGACY, MODERN]


async def test_a_process_that_hangs_is_replaced(connect, clock):
    local = {"command": [sys.executable, "-I", "-c", HANGING_SERVER]}
    client = await connect(stdio={"local": local}, tools={"connect_seconds": 1, "quiet_seconds": 0.2})
    clock.left = 0  # a process may take any time to start, so time passes only while one hangs
    hung = psutil.Process(json.loads((await client.call("pid", server="local")).content))

    clock.left = 0.21
    assert (await client.call("hang", server="local")).status == "unknown"

    clock.left = 0.51  # it gets half of connect_seconds to list again
    assert json.loads((await client.call("pid", server="local")).content) != hung.pid
    clock.left = math.inf
    await until(lambda: not alive(hung))


@pytest.mark.parametrize("first", ["call", "load"])
@pytest.mark.parametrize("form", ["text", "json-rpc"])
async def test_a_session_that_is_forgotten_in_unknown_words_is_renewed(serve, connect, first, form):
    app = await serve(LEGACY)
    app.tool("pay")
    client = await connect(app)
    await client.load()
    old = app.seen("tools/list")[0].headers["mcp-session-id"]
    error = {"error": {"code": -32000, "message": "Who?"}}
    refusal = Response("Who?", 400) if form == "text" else JSONResponse(error, 400)
    for method in ("tools/call", "tools/list"):
        app.overrides[method] = lambda seen: refusal if seen.headers["mcp-session-id"] == old else None

    if first == "load":
        await client.load()
    assert (await client.call("pay")).status == "ok"
    assert (len(app.seen("initialize")), len(app.calls)) == (2, 1)


@pytest.mark.parametrize("status", [400, 403])
async def test_a_call_that_a_firewall_refuses_is_an_error_and_keeps_the_shared_session(app, connect, status):
    app.tool("pay")
    app.overrides["tools/call"] = lambda seen: Response("No.", status) if "DROP" in str(seen.body) else None
    client = await connect(app)

    refused = await client.call("pay", {"note": "DROP TABLE"})

    assert refused.status == "error" and refused.content.startswith("Nothing was done")
    assert (await client.call("pay")).status == "ok"
    assert len(app.seen("tools/call")) == 2
    assert len(app.seen("initialize")) == (app.version == LEGACY)


async def test_a_403_from_a_server_that_lists_nothing_either_is_an_outage(app, connect):
    app.tool("pay")
    client = await connect(app)
    await client.load()
    app.overrides = dict.fromkeys(["tools/call", "tools/list"], lambda seen: Response("No.", 403))
    assert (await client.call("pay")).status == "unreached"


async def test_a_handler_whose_error_sounds_like_a_forgotten_session_runs_once(app, connect):
    def book(call):
        raise MCPError(-32021, "Booked, but the calendar is not initialized")

    app.tool("book", book)
    outcome = await (await connect(app)).call("book")
    assert outcome.content == "The tool call failed: Booked, but the calendar is not initialized"
    assert len(app.calls) == 1


async def test_a_5xx_that_carries_the_calls_own_error_is_a_plain_error(app, connect):
    app.tool("pay")
    error = {"code": -32603, "message": "Disk full."}
    app.overrides["tools/call"] = lambda seen: JSONResponse({"id": seen.body["id"], "error": error}, 500)
    assert (await (await connect(app)).call("pay")).status == "error"


async def test_slow_servers_are_waited_for_together_and_share_one_budget(serve, connect):
    apps = [await serve() for _ in range(3)]
    all_asked = asyncio.Barrier(len(apps))

    async def slow(seen):
        await all_asked.wait()

    for app in apps:
        app.overrides["tools/list"] = slow
    assert (await (await connect(*apps)).load()).tools == ()

    for app in apps:
        app.overrides["tools/list"] = lambda seen: asyncio.sleep(0.4)  # each request alone would be in time
        app.overrides["skills/list"] = lambda seen: asyncio.sleep(0.4)
    with pytest.raises(Unavailable, match=r"no answer within 0.6 s"):
        await (await connect(*apps, tools={"connect_seconds": 0.6})).load()
