"""Input that has wedged, bloated or exposed other runtimes."""

import asyncio
import json
import resource
import socket
from contextlib import aclosing, suppress
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import asyncpg
import pytest
from aiohttp import ClientConnectionError, ClientSession, web

from newtinfra.postgres.compression import decompress
from newtkit.scripted import Call, Failure, Reply
from support.mcp_servers import text
from support.provider_client import chunk, sse
from support.world import ROOMY, World
from support.world_agent import END, OUTWARD, Gate, compacting, page, read
from support.world_session import eventually

BROKEN, MENDED = "a\0b\ud83dc", "a\ufffdb\ufffdc"
MB = 1 << 20


async def rows(world):
    """Every row of every table, as text."""
    connection = await asyncpg.connect(world.database_url)
    try:
        await connection.execute("SET bytea_output = 'escape'")
        tables = await connection.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        found = [
            row[0] for (table,) in tables for row in await connection.fetch(f"SELECT t::text FROM {table} t")
        ]
        compressed = await connection.fetch("SELECT entries FROM journal UNION ALL SELECT lines FROM frames")
        return "\n".join([*found, *(decompress(row[0]).decode() for row in compressed)])
    finally:
        await connection.close()


async def raw_mcp(world, agent, answer):
    """Put a server before the agent's own that answers calls itself: the SDK refuses to send broken text."""

    async def relay(body):
        if body.get("method") == "tools/call":
            return await answer(body)
        headers = agent.requests[-1].headers
        kept = {name: value for name, value in headers.items() if name.startswith(("mcp-", "accept"))}
        if body.get("method") == "subscriptions/listen":
            return {"jsonrpc": "2.0", "id": body["id"], "error": {"code": -32601, "message": "No."}}
        async with ClientSession() as http, http.post(agent.mcp.url, json=body, headers=kept) as response:
            return web.Response(body=await response.read(), content_type=response.content_type)

    agent.overrides["mcp"] = relay
    agent.bootstrap["mcp_servers"] = [{"name": "app", "url": f"{world._app_url}/{agent.name}/mcp"}]


async def test_nul_and_half_an_emoji_are_mended_whichever_side_sends_them(world):
    agent, arguments = await world.agent("live"), []

    async def answer(body):
        arguments.append(body["params"]["arguments"])
        result = {"resultType": "complete", "content": [{"type": "text", "text": BROKEN}]}
        return {"jsonrpc": "2.0", "id": body["id"], "result": result | {"_meta": {"newt/summary": BROKEN}}}

    agent.mcp.tool("save")
    await raw_mcp(world, agent, answer)
    agent.pages, agent.context = [page("p.md", BROKEN)], {"pinned": BROKEN, "instructions": BROKEN}
    ana = agent.session()

    calls = [
        {"index": index, "id": name, "function": {"name": name, "arguments": json.dumps(given)}}
        for index, (name, given) in enumerate([("read_file", {"path": "p.md"}), ("save", {BROKEN: BROKEN})])
    ]
    stream = sse(chunk(content=BROKEN, tool_calls=calls), chunk("tool_calls"), "[DONE]")

    turn = await ana.turn(Failure(200, body=stream.decode()), "Done.", text=BROKEN, meta=BROKEN)

    assert turn.results == [MENDED, MENDED]
    assert arguments == [{MENDED: MENDED}]
    assert (await ana.history())[:4] == [
        f"user: {MENDED}",
        f"assistant: {MENDED}",
        "call: save",
        f"result: {MENDED}",
    ]
    await ana.turn("Still here.")


async def test_a_huge_page_and_result_are_excerpted_and_leave_history_small(agent, ana):
    agent.pages = [page("big.md", "a line of the page\n" * (5 * MB // 19))]
    agent.mcp.tool("dump", lambda call: text("r" * 5 * MB, _meta={"newt/summary": "s" * MB}))

    turn = await ana.turn([read("big.md"), Call("dump"), Call("grep", {"pattern": "line"})], "Done.")

    assert all(45_000 < len(result) < 50_100 and "[cut: " in result for result in turn.results)
    assert "offset=" in turn.results[0]
    assert len(json.dumps(await ana.entries())) < 6000


async def test_an_event_larger_than_the_models_window_is_answered_and_wedges_nothing(world, agent, ana):
    def within_window(answer):
        too_long = Failure(400, "This model's maximum context length is 8000 tokens.")
        return lambda seen: too_long if len(seen.body) > 32_000 else answer

    agent.otherwise = within_window("Read it.")
    agent.checkpoints += [within_window(Call("checkpoint", {"memory": ["A long letter."]}))] * 200

    await ana.completed(await ana.post("word " * 200_000 + "Yours truly."))
    await ana.completed(await ana.post("And now?"))

    async def read_to_its_end():
        return any(compacting(seen) and "Yours truly." in seen.text[:32_000] for seen in agent.seen)

    await eventually(read_to_its_end)
    await ana.idle()
    [seen] = (await ana.turn(text="And later?")).seen
    assert "A long letter." in seen.text and "word word" not in seen.text
    assert len((await ana.history())[0]) > 1_000_000


async def test_reading_pages_does_not_make_storage_grow(world, agent, ana):
    agent.pages = [page(f"{n}.md", f"page {n} " * 5000) for n in range(5)]
    await ana.turn("Hello.")
    before = len(await rows(world))
    for _ in range(3):
        turn = await ana.turn([read(each["path"]) for each in agent.pages], "Read.")
    assert sum(map(len, turn.results)) > 150_000
    assert len(await rows(world)) - before < 30_000


async def test_a_reader_may_reconnect_after_every_frame_and_another_may_never_read(world):
    agent = await world.agent("live")
    ana, address = agent.session(), urlsplit(world.newt.url)
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.connect((address.hostname, address.port))
        stalled.sendall(
            f"GET {ana.path}/live HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {agent.token}\r\n\r\n".encode()
        )

        async def fickle():
            seen = []
            while sum(frame["type"] == "turn_completed" for frame in seen) < 4:
                cursor = {"Last-Event-ID": str(seen[-1]["id"])} if seen else {}
                async with aclosing(ana.live(headers=cursor)) as frames:
                    seen.append(await anext(frame async for frame in frames if "id" in frame))
            return seen

        agent.bootstrap |= {"history_budget": 10**8, "max_output_tokens": 10**6}
        reading = asyncio.create_task(fickle())
        for _ in range(4):
            await ana.turn(Reply("x" * 1_500_000, chunk_size=500_000))
        assert await reading == [frame for frame in ana.frames if "id" in frame]


async def test_no_text_of_a_deleted_session_is_left_in_a_table_or_the_log(world):
    secret, agent = "Xanthippe", await world.agent("timers")
    ana, sending = agent.session(), Gate("Sent.")
    agent.pages, agent.context = [page("p.md", secret)], {"pinned": secret, "instructions": secret}
    agent.mcp.tool("save", lambda call: secret)
    agent.mcp.tool("send", sending, **OUTWARD)
    timer = Call("schedule", {"at": (datetime.now(UTC) + timedelta(days=1)).isoformat(), "text": secret})
    first = Reply(secret, [read("p.md"), Call("save", {"it": secret}), timer])
    await ana.turn(first, END, END, text=secret, meta=secret)  # its text went nowhere, so it is reminded once
    await ana.turn(Failure(400, f"Cannot process: {secret}"), text=f"{secret}!", fails="model_rejected")
    agent.overrides["turn"] = lambda body: web.Response(status=500, text=secret)
    await ana.turn(text=secret, fails="unavailable")
    del agent.overrides["turn"]
    agent.script(Call("send", {"text": secret}))
    await ana.post(secret)
    await sending.reached()
    assert secret in await rows(world)

    await ana.request("DELETE", "?force=true", expect=204)
    # For any session: the erased one's runner may ask the model once more before it hears of the delete.
    agent.context, agent.otherwise = {}, END
    sending.open()
    await agent.session("other").turn()

    assert secret not in await rows(world)
    assert secret not in world.newt.log


def cap_memory(newt, spare):
    """Each process may allocate only this much more than it has."""
    for process in newt.family():
        process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + spare, resource.RLIM_INFINITY))


async def endless(start=b""):
    """Ends all the same, at four times what any process is allowed to hold."""
    yield start
    for _ in range(1024):
        yield b"x" * MB


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit another process")
async def test_each_limit_refuses_under_a_memory_cap(database_url, shape):
    async with World(database_url, shape, ROOMY) as world, world.one_test():
        agent = await world.agent()
        ana, pids = agent.session(), world.newt.pids
        agent.mcp.tool("dump")

        async def flood(body):
            return web.Response(body=endless(b'{"a": "'), content_type="application/json")

        await raw_mcp(world, agent, flood)
        await ana.turn("Warm.")
        cap_memory(world.newt, 256 * MB)

        with suppress(ClientConnectionError):  # newt may hang up before we have read its 413
            await ana.request("POST", "/events", data=endless(b'{"id": "big", "text": "'), expect=413)
        await ana.request("POST", "/events", data=b"x" * (MB + 1), expect=413)
        deep = b'{"id": "deep", "text": "x", "meta": ' + b"[" * 400_000 + b"]" * 400_000 + b"}"
        assert "nested" in (await ana.request("POST", "/events", data=deep, expect=400))["error"]

        assert "answer_bytes" in (await ana.turn(Call("dump"), "Too much.")).results[0]
        agent.overrides["turn"] = flood
        assert "answer_bytes" in (await ana.turn(fails="unavailable")).end["error"]
        del agent.overrides["turn"]
        await ana.turn("Better.")

        full = agent.session("full")
        await full.request("POST", "/pause")
        for _ in range(10):
            await asyncio.gather(*(full.post() for _ in range(100)))
        await full.request("POST", "/events", {"id": "one more", "text": "x"}, expect=429)
        assert world.newt.pids == pids
