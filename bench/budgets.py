"""CPU for a model call with a budget on every session and on its tenant, against none."""

from statistics import median

from bench.lab import Agent
from bench.meters import ratio
from newt_cli.loadtest.workload import Load

_CAP = '{tokens = 1_000_000_000_000, per = "month"}'
_AGENTS = {"free": Agent(), "capped": Agent(settings=f"budget = {_CAP}\nsession_budget = {_CAP}")}
_CHARGED = """
SELECT count(DISTINCT session_id)
FROM (SELECT session_id FROM charges UNION ALL SELECT session_id FROM session_spending) spent
"""


async def measure(lab):
    rounds, charged = lab.size(3, 1), 0
    async with lab.newt(_AGENTS, "[runner]\nmax_sessions = 1024") as site:
        for load in lab.size((Load(50, 6), Load(500, 1)), (Load(2, 1),)):
            costs, rates = {name: [] for name in _AGENTS}, {name: [] for name in _AGENTS}
            for _ in range(rounds):
                for name in _AGENTS:
                    results, *cpu = await site.cost(load, name)
                    costs[name].append(sum(cpu) / results.model_calls)
                    rates[name].append(results.turns_per_second)
            charged += rounds * load.sessions
            assert await site.pool.fetchval(_CHARGED) == charged
            free, capped = map(median, costs.values())
            yield {
                "Sessions at once": load.sessions,
                "CPU ms a model call": round(free, 2),
                "With budgets": round(capped, 2),
                "Ratio": ratio(capped, free),
                "Turns a second": round(median(rates["free"])),
                "Turns with budgets": round(median(rates["capped"])),
            }
