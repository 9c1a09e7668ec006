"""Deadlines, cancellation and lost connections: whether a call ran is never misreported."""

import asyncio
from itertools import count

from mcp.server.streamable_http import EventMessage, EventStore
from starlette.responses import JSONResponse, Response

from support.mcp_servers import LEGACY, MODERN
from support.newt import until


async def forever(_):
    await asyncio.Event().wait()


async def test_progress_is_passed_on_for_the_right_call(app, connect):
    async def search(call):
        await call.progress(1, 3, "searching")
        await call.progress(2_000_000, 3_000_000)
        await call.progress(2_000_000.5)
        return "found"

    app.tool("search", search)
    app.tool("other")
    client = await connect(app)
    await client.call_all(client.request("other"), client.request("search"))
    assert client.heard.messages == [(1, "searching"), (1, "2000000 of 3000000"), (1, "2000000.5")]


async def test_progress_outlasts_the_quiet_limit_but_not_the_total(app, connect):
    async def busy(call):
        for step in count():
            await call.progress(step)
            await asyncio.sleep(0.02)

    app.tool("busy", busy)
    app.tool("quiet", forever)
    client = await connect(app, tools={"quiet_seconds": 0.2, "total_seconds": 0.3})

    busy, quiet = await client.call_all(client.request("busy"), client.request("quiet"))

    assert (quiet.status, quiet.content) == ("unknown", "MCP server 'app': no result or progress for 0.2 s")
    assert (busy.status, busy.content) == ("unknown", "MCP server 'app': no result within 0.3 s")
    await until(lambda: all(call.cancelled for call in app.calls))
    assert len(app.calls) == 2


async def test_cancelling_reaches_the_server_in_the_way_of_its_version(app, connect):
    app.tool("wait", forever)
    client = await connect(app)
    calls = asyncio.create_task(client.call_all(client.request("wait"), client.request("wait")))
    await until(lambda: len(app.calls) == 2)
    calls.cancel()
    await until(lambda: all(call.cancelled for call in app.calls))
    assert len(app.seen("notifications/cancelled")) == (2 if app.version == LEGACY else 0)


async def test_a_call_whose_tool_is_not_what_the_runner_assumed_is_not_sent(app, connect):
    app.tool("pay", retention="outward", idempotent=True)
    client = await connect(app)
    outcomes = await client.call_all(
        client.request("pay", retention="ephemeral", idempotent=True),
        client.request("pay", retention="outward"),
        client.request("gone"),
        client.request("pay", server="other"),
    )
    assert [(outcome.status, outcome.content.removeprefix("Nothing was done: ")) for outcome in outcomes] == [
        ("error", "the tool 'pay' has changed."),
        ("error", "the tool 'pay' has changed."),
        ("error", "the tool 'gone' is no longer offered."),
        ("error", "there is no MCP server 'other'."),
    ]
    assert not app.calls

    app.tool("gone")  # as another toolhost may already have seen
    assert (await client.call("gone")).status == "ok"


async def test_a_call_needs_only_its_own_server(app, serve, connect):
    stuck, down = await serve(), await serve()
    stuck.overrides["server/discover"] = forever
    await down.stop()
    app.tool("a")
    client = await connect(app, stuck, down)
    calls = asyncio.create_task(
        client.call_all(
            client.request("b", server="app2"), client.request("c", server="app3"), client.request("a")
        )
    )
    await until(lambda: len(client.heard.outcomes) == 2)
    assert {index: outcome.status for index, outcome in client.heard.outcomes.items()} == {
        1: "unreached",
        2: "ok",
    }
    calls.cancel()


async def test_slow_calls_do_not_use_up_the_connections(modern, connect):
    modern.overrides["tools/call"] = lambda seen: (
        forever(seen) if seen.body["params"]["name"] == "wait" else None
    )
    modern.tool("wait")
    modern.tool("quick")
    client = await connect(modern)
    waiting = asyncio.create_task(client.call_all(*[client.request("wait")] * 120))
    await until(lambda: len(modern.seen("tools/call")) == 120)
    assert (await client.using().call("quick")).status == "ok"
    waiting.cancel()


async def test_only_a_status_that_proves_the_call_did_not_run_is_unreached(app, connect):
    app.tool("pay")
    client = await connect(app)
    expected = {307: "unreached", 401: "unreached", 404: "unreached", 429: "unreached"}
    expected |= {303: "broken", 500: "broken", 502: "broken", 504: "broken", 413: "error", 403: "error"}
    for code, status in expected.items():
        app.overrides["tools/call"] = lambda seen, code=code: Response("token-of-shop", code)
        app.requests.clear()
        outcome = await client.call("pay")
        assert outcome.status == status and "token" not in outcome.content, code
        assert len(app.seen("tools/call")) == (2 if (code, app.version) == (404, LEGACY) else 1)


async def test_a_call_is_broken_by_a_crash_and_unreached_after_it(app, connect):
    app.tool("pay", forever)
    client = await connect(app)
    call = asyncio.create_task(client.call("pay"))
    await until(lambda: app.calls)
    await app.stop()
    assert (await call).status == "broken"
    assert (await client.call("pay")).status == "unreached"

    app.tool("pay")
    await app.start()
    assert (await client.call("pay")).status == "ok"
    assert len(app.calls) == 2


async def test_a_replaced_connection_lets_its_calls_finish(app, connect):
    go = asyncio.Event()

    async def slow(call):
        await go.wait()
        return "made it"

    app.tool("slow", slow)
    client = await connect(app)
    call = asyncio.create_task(client.using().call("slow"))
    await until(lambda: app.calls)
    app.overrides["tools/call"] = lambda seen: Response(status_code=502)
    assert (await client.call("slow")).status == "broken"
    await client.load()
    assert len(app.seen("server/discover")) == 2
    assert not [seen for seen in app.requests if seen.verb == "DELETE"]

    go.set()

    assert (await call).content == "made it"
    if app.version == LEGACY:
        await until(lambda: any(seen.verb == "DELETE" for seen in app.requests))
    else:
        await until(lambda: len(app.subscriptions) == 1)


async def test_calls_to_a_forgotten_session_are_sent_again_after_one_reconnect(serve, connect):
    app = await serve(LEGACY)
    app.tool("pay")
    client = await connect(app)
    await client.load()
    await app.restart()

    outcomes = await client.call_all(*[client.request("pay")] * 10)

    assert {outcome.status for outcome in outcomes} == {"ok"}
    assert len(app.calls) == 10
    assert len(app.seen("initialize")) == 2


async def test_a_session_forgotten_in_the_typescript_way_is_renewed(serve, connect):
    app = await serve(LEGACY)
    app.tool("pay")
    error = {"code": -32000, "message": "Bad Request: No valid session ID provided"}
    refusals = [JSONResponse({"jsonrpc": "2.0", "error": error}, 400)]
    app.overrides["tools/call"] = lambda seen: refusals.pop() if refusals else None
    assert (await (await connect(app)).call("pay")).status == "ok"
    assert len(app.seen("initialize")) == 2


async def test_a_request_that_a_new_connection_does_not_cure_is_an_error_and_no_outage(modern, connect):
    modern.tool("pay")
    error = {"code": -32020, "message": "Mcp-Param-Region does not match"}
    modern.overrides["tools/call"] = lambda seen: JSONResponse({"id": seen.body["id"], "error": error}, 400)
    outcome = await (await connect(modern)).call("pay")
    assert outcome.status == "error" and "Mcp-Param-Region" in outcome.content
    assert len(modern.seen("tools/call")) == 2


async def test_a_server_rolled_back_to_the_older_version_is_followed(serve, connect):
    app = await serve(MODERN, listens=False)
    app.tool("pay")
    client = await connect(app)
    await client.load()
    app.version = LEGACY
    assert (await client.call("pay")).status == "ok"
    assert len(app.calls) == 1


async def test_calls_in_a_row_reuse_their_connections(app, connect):
    app.tool("a")
    client = await connect(app)
    for _ in range(20):
        await client.call("a")
    assert len({seen.port for seen in app.seen("tools/call")}) < 10


class Events(EventStore):
    def __init__(self):
        self.stored = []

    async def store_event(self, stream_id, message):
        self.stored.append((stream_id, message))
        return str(len(self.stored))

    async def replay_events_after(self, last_event_id, send_callback):
        stream = self.stored[int(last_event_id) - 1][0]
        for number, (stream_id, message) in enumerate(self.stored, 1):
            if stream_id == stream and number > int(last_event_id) and message:
                await send_callback(EventMessage(message, str(number)))
        return stream


async def test_an_older_server_can_end_the_stream_to_be_polled(serve, connect):
    async def polled(call):
        await call.context.close_sse_stream()
        return "resumed"

    app = await serve(LEGACY, event_store=Events(), retry_interval=10)
    app.tool("polled", polled)
    client = await connect(app)
    assert (await client.call("polled")).content == "resumed"
    assert len(app.calls) == 1
    assert any("last-event-id" in seen.headers for seen in app.requests)
