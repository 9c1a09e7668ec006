"""A session with 50,000 history entries, against one with a tenth of that."""

from bench.lab import AGENT, Agent
from bench.meters import as_it_grows, compared, tenfold, timed

_LIVE_TURNS = 20  # compaction keeps what prompts hold to a budget, however long the history
_TAIL = 50

# Copies of the one turn that the session `seed` has had: its block, record, event and frames.
_FILL = """
WITH seed AS (SELECT * FROM sessions WHERE key = 'seed'),
made AS (
    INSERT INTO sessions (agent, key, turns, blocks, history_entries, live_from, live_seq, memory)
    SELECT agent, $1, turns, turns, turns * history_entries, greatest(turns - $3, 0), turns * live_seq, memory
    FROM (SELECT agent, history_entries, live_seq, memory, $2 / history_entries + 1 AS turns FROM seed) sized
    RETURNING *
),
copies AS (
    SELECT made.id, n, seed.id AS seed, seed.live_seq FROM made, seed, generate_series(0, made.turns - 1) n
),
blocks AS (
    INSERT INTO history SELECT c.id, n, gen_random_uuid(), n * entries, entries, body
    FROM copies c JOIN history ON session_id = seed
),
records AS (INSERT INTO turns SELECT c.id, n + 1, record FROM copies c JOIN turns ON session_id = seed),
consumed AS (
    INSERT INTO events (session_id, id, inbox_id, state, steers, interactive, received_at, consumed_at, body)
    SELECT c.id, n, 0, state, true, true, now(), now(), body FROM copies c JOIN events ON session_id = seed
)
INSERT INTO frames SELECT c.id, n * live_seq + last_seq, at, lines
FROM copies c JOIN frames ON session_id = seed
"""


async def measure(lab):
    most, rounds = lab.size((50_000, 5), (600, 1))
    cases = tenfold(most, "entries")
    async with lab.newt(Agent(), grpc=True) as site:

        async def fill(key, entries):
            await site.pool.execute(_FILL, key, entries, _LIVE_TURNS)

        async def length(key):
            query = "SELECT history_entries FROM sessions WHERE agent = $1 AND key = $2"
            return await site.pool.fetchval(query, AGENT, key)

        async def turns(key):
            return (await site.get(f"sessions/{key}"))["turns"]

        async def read(key, after, expected):
            lines = await site.call("GET", f"sessions/{key}/history?after={after}")
            assert lines.count(b'"seq":') == expected

        async def turn_start(key):
            return (await site.turn(key))["request"]

        async def whole(key):
            return await timed(read(key, -1, await length(key)))

        async def tail(key):
            return await timed(read(key, await length(key) - _TAIL - 1, _TAIL))

        async def whole_over_grpc(key):
            assert len([each async for each in site.rpc.start("GetHistory", session=key)]) == await length(
                key
            )

        async def printed(key, *options):
            lines = await site.cli("history", f"{AGENT}/{key}", *options)
            assert lines.count("\n") >= await length(key)

        async def report(key):
            assert f"{await turns(key):,} turns" in await site.cli("report", f"{AGENT}/{key}")

        async def export(key):
            assert (await site.call("GET", f"sessions/{key}/export")).count(b'"kind":"turn"') == await turns(
                key
            )

        async def export_over_grpc(key):
            kinds = [each.kind async for each in site.rpc.start("ExportSession", session=key)]
            assert kinds.count("turn") == await turns(key)

        async def fork(key):
            seconds = await timed(site.call("POST", f"sessions/{key}/fork", {"into": "copy"}))
            assert await length("copy") == await length(key)
            await site.call("DELETE", "sessions/copy")
            return seconds

        async def delete(entries):
            await fill("doomed", entries)
            seconds = await timed(site.call("DELETE", "sessions/doomed"))
            assert await length("doomed") is None
            return seconds

        await site.turn("seed")
        for entries in cases.values():
            await fill(str(entries), entries)
        await site.pool.execute("VACUUM ANALYZE")
        yield await compared("Event to model request", _keyed(turn_start), cases, rounds * 6)
        yield await compared(f"`/history`, the last {_TAIL}", _keyed(tail), cases, rounds * 6)
        yield await compared("`/history`, whole", _keyed(whole), cases, rounds)
        slow = {
            "The same over gRPC": whole_over_grpc,
            "`newt history`": printed,
            "`newt history --json`": lambda key: printed(key, "--json"),
            "`newt report` of the session": report,
            "`/export`": export,
            "`/export` over gRPC": export_over_grpc,
        }
        for row in await as_it_grows(lab, cases, {what: _keyed(work) for what, work in slow.items()}):
            yield row
        yield await compared("Fork", _keyed(fork), cases, rounds)
        yield await compared("Delete", delete, cases, rounds)


def _keyed(seconds):
    return lambda entries: seconds(str(entries))
