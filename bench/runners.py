"""CPU for a turn with one runner and with eight, at the same steady load, each service a process.

Each turn is in a new session and ends with a webhook. All that a process does in a round counts, so the
figures include the work that a runner does while it is idle. The two stacks have a Postgres each, and
take turns, so that the machine's noise falls on both. "The rest" does the same work in both, and so shows it.
"""

import asyncio
from contextlib import asynccontextmanager
from itertools import count
from statistics import median

from aiohttp import web

from bench.lab import TOKEN, Agent, open_lab
from bench.meters import cpu_ms, ratio
from newtkit.scripted.serving import open_server
from newtlocal.processes import free_ports
from support.newt import SERVICES
from support.servers import Nats

ROUNDS = 3
ROUND_SECONDS = 7
_RATE = 20  # turns a second
_WARMING_RATE = 50
_BURST = 200

_CLUSTER = """
[cluster]
nats = "{0}"
toolhost = "127.0.0.1:{1}"
toolhost_listen = "127.0.0.1:{1}"
provider_client = "127.0.0.1:{2}"
provider_client_listen = "127.0.0.1:{2}"
"""
# A lease's owner is cleared at its end, so this trigger notes it. It exists only during one burst.
_NOTE_OWNERS = """
CREATE TABLE owners (owner text);
CREATE FUNCTION note_owner() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN INSERT INTO owners VALUES (NEW.owner); RETURN NULL; END';
CREATE TRIGGER note_owner AFTER UPDATE OF epoch ON sessions FOR EACH ROW EXECUTE FUNCTION note_owner();
"""


class _Stack:
    def __init__(self, site, runners, nats, ended):
        self.runners = runners
        self._site = site
        self._nats = nats
        self._ended = ended
        self._keys = count()

    async def cost(self, turns, gap):
        """Post `gap` seconds apart. Return the CPU ms a turn in Postgres, the runners, and all the rest."""

        async def turn(delay):
            await asyncio.sleep(delay)
            await self._site.post(f"s{next(self._keys)}")
            assert (await self._ended.get())["outcome"] == "completed"

        before = self._cpu()
        await asyncio.gather(*(turn(n * gap) for n in range(turns)))
        return [(now - then) / turns for now, then in zip(self._cpu(), before, strict=True)]

    async def shares(self, turns):
        """Return how many sessions of a burst each runner took."""
        pool = self._site.pool
        await pool.execute(_NOTE_OWNERS)
        await self.cost(turns, 0)
        taken = [row[0] for row in await pool.fetch("SELECT count(*) FROM owners GROUP BY owner")]
        await pool.execute("DROP FUNCTION note_owner CASCADE; DROP TABLE owners")
        assert sum(taken) == turns
        return taken + [0] * (len(self.runners) - len(taken))

    def _cpu(self):
        newt, postgres = self._site.cpu()
        runners = sum(cpu_ms(runner.process.pid) for runner in self.runners)
        return postgres, runners, newt - runners + cpu_ms(self._nats.process.pid)


@asynccontextmanager
async def _open_stack(lab, runners):
    ended = asyncio.Queue()

    async def webhook(request):
        ended.put_nowait(await request.json())
        return web.Response()

    async with (
        open_server([web.post("/", webhook)], "127.0.0.1", 0) as app,
        Nats("--auth", f"t{TOKEN}") as nats,
        lab.site(Agent(webhook=f"{app}/"), _CLUSTER.format(nats.url, *free_ports(2))) as site,
    ):
        await asyncio.gather(*(site.start(service) for service in SERVICES if service != "runner"))
        started = await asyncio.gather(*(site.start("runner") for _ in range(runners)))
        yield _Stack(site, started, nats, ended)


async def measure(lab):
    rounds, turns, burst, most = lab.size((ROUNDS, _RATE * ROUND_SECONDS, _BURST, 8), (1, 2, 2, 2))
    loads = {f"{_RATE} a second": (turns, 1 / _RATE), f"{burst} at once": (burst, 0)}
    async with open_lab(lab.small) as other, _open_stack(lab, 1) as one, _open_stack(other, most) as many:
        stacks = (one, many)
        # Postgres compiles the functions anew on each connection, so every runner must have had many turns.
        for size, gap in ((burst, 0), (3 * burst, 1 / _WARMING_RATE)):
            await asyncio.gather(*(stack.cost(size, gap) for stack in stacks))
        for name, (size, gap) in loads.items():
            samples = [[await stack.cost(size, gap) for stack in stacks] for _ in range(rounds)]
            costs = [[*map(median, zip(*each, strict=True))] for each in zip(*samples, strict=True)]
            for stack, (postgres, runners, rest) in zip(stacks, costs, strict=True):
                shares = [] if gap else await stack.shares(size)
                yield {
                    "load": name,
                    "runners": len(stack.runners),
                    "Postgres, CPU ms a turn": round(postgres, 2),
                    "over one": ratio(postgres, costs[0][0]),
                    "runners, CPU ms": round(runners, 2),
                    "over one runner": ratio(runners, costs[0][1]),
                    "the rest": round(rest, 2),
                    "turns a second for a Postgres core": round(ratio(1000, postgres)),
                    "sessions for each runner": f"{min(shares)} to {max(shares)}" if shares else "",
                }
