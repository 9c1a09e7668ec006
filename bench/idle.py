"""1,000,000 idle sessions and 100,000 future timers, against an empty database.

What lists sessions is compared with a database of 100, which has a page of them to give.
"""

from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

from bench.lab import AGENT, ONE_CALL
from bench.meters import compared, timed
from newt_runner.adapters.postgres import PostgresStore
from newt_runner.adapters.pruning import prune
from newtcore.ports.store import ClaimLimits
from newtinfra.postgres.database import Database
from newtinfra.postgres.watchdog import Watchdog
from newtinfra.settings.tables import Retention
from newtlocal.processes import free_ports

_FEW = 100  # a page of the list
_EACH = 5  # sessions in each state that the list can filter for

# Every session has had a turn, and every tenth has a timer.
_FILL = """
INSERT INTO sessions (agent, key, due_at, lane, turns, blocks, live_seq)
SELECT '{agent}', md5(n::text), CASE WHEN n % 10 = 0 THEN now() + '1 day'::interval + n * '1 s'::interval END,
       1, 1, 1, 1
FROM generate_series(1, {count}) n;
INSERT INTO events (session_id, id, inbox_id, state, steers, interactive, received_at, consumed_at, body)
SELECT id, 'm', 0, 'consumed', true, true, now(), now(), '{{"id":"m","text":"Hello."}}' FROM sessions;
INSERT INTO events (session_id, id, inbox_id, steers, interactive, received_at, deliver_at, body)
SELECT id, 't', 0, false, false, now(), due_at, '{{"id":"t","text":"Now."}}'
FROM sessions WHERE due_at > now();
INSERT INTO history SELECT id, 0, gen_random_uuid(), 0, 0, '{{"messages":[],"format":1}}' FROM sessions;
INSERT INTO frames (session_id, last_seq, lines) SELECT id, 1, '{{"type":"received"}}' FROM sessions;
INSERT INTO ledger (agent, tenant, day, sessions, turns)
SELECT '{agent}', '', utc_today() - n, {count} / 365 + 1, {count} / 365 + 1 FROM generate_series(1, 365) n;

INSERT INTO sessions (agent, key, paused, last_error, owner, due_at)
SELECT '{agent}', state || n, state = 'paused', CASE state WHEN 'failing' THEN 'The model is away.' END,
       CASE state WHEN 'running' THEN 'another runner' END,
       CASE state WHEN 'running' THEN now() + '1 hour' END
FROM unnest(ARRAY['paused', 'failing', 'running']) state, generate_series(1, {each}) n;
"""


class _Case:
    def __init__(self, site, count, metrics_port):
        self._site = site
        self._count = count
        self._metrics = f"http://127.0.0.1:{metrics_port}/metrics"
        self._database = Database(site.pool, Watchdog(site.pool.acquire), site.database_url, pooled=False)
        self._turns = 0

    async def turn_start(self):
        self._turns += 1
        return (await self._site.turn(f"new{self._turns}"))["request"]

    async def sweep(self):
        store = PostgresStore(self._database, "", "bench", 10)
        assert not await store.claim(ClaimLimits(64, 64, 1, {AGENT: (0, 256)}))

    async def sessions(self, state=None):
        page = await self._site.get(f"sessions?state={state}" if state else "sessions")
        assert len(page["sessions"]) == (_EACH if state else _FEW)

    async def usage(self):
        since = datetime.now(UTC).date() - timedelta(days=29)
        turns = (await self._site.get(f"usage?since={since}"))["turns"]
        assert turns == 29 * (self._count // 365 + 1) + self._turns

    async def prune(self):
        await prune(self._database, Retention())

    async def metrics(self):
        async with self._site.http.get(self._metrics) as response:
            assert "newt_backlog_readable 1" in await response.text()


@asynccontextmanager
async def _open_case(lab, count):
    [port] = free_ports(1)
    async with lab.newt(ONE_CALL, f'[metrics]\nlisten = "127.0.0.1:{port}"') as site:
        await site.pool.execute(_FILL.format(agent=AGENT, count=count, each=_EACH if count else 0))
        await site.pool.execute("VACUUM ANALYZE")  # as autovacuum would have by now
        await site.pool.execute("CHECKPOINT")
        yield _Case(site, count, port)


_WORK = {
    "A page of the session list": _Case.sessions,
    "`?state=failing`": lambda case: case.sessions("failing"),
    "`?state=running`": lambda case: case.sessions("running"),
    "`?state=paused`": lambda case: case.sessions("paused"),
    "A round of pruning, with nothing to delete": _Case.prune,
    "`/metrics`": _Case.metrics,
    "`/usage` of 30 days": _Case.usage,
}


def _headed(few, many):
    return {"Empty, or 100": few, "1,000,000": many}


async def measure(lab):
    rounds = lab.size(50, 1)
    async with _open_case(lab, lab.size(1_000_000, 1000)) as many:
        async with _open_case(lab, 0) as empty:
            cases = _headed(empty, many)
            yield await compared("The sweep", lambda case: timed(case.sweep()), cases, rounds)
            yield await compared("Event to model request", _Case.turn_start, cases, rounds)
        async with _open_case(lab, _FEW) as few:
            cases = _headed(few, many)
            for _ in range(rounds):  # as the other has had: turns warm its plans and add metrics
                await few.turn_start()
            for what, work in _WORK.items():
                yield await compared(what, lambda case, work=work: timed(work(case)), cases, rounds)
