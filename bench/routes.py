"""CPU for a model call on each protocol, and for an agent that is only an MCP server."""

from statistics import median

from bench.lab import Agent
from bench.meters import ratio
from newt_cli.loadtest.workload import Load, ModelPace

_AGENTS = {
    "chat": Agent(),
    "anthropic": Agent(protocol="anthropic-messages"),
    "responses": Agent(protocol="openai-responses"),
    "mcp-only": Agent(mcp_only=True),
}


async def measure(lab):
    load = lab.size(Load(50, 6), Load(2, 1))
    for shape, split in lab.shapes.items():
        costs = {name: [] for name in _AGENTS}
        async with lab.newt(_AGENTS, split=split) as site:
            for name in _AGENTS:
                await site.drive(Load(load.sessions, 1), name)
            for _ in range(lab.size(9, 1)):
                for name in _AGENTS:
                    results, newt, postgres = await site.cost(load, name)
                    assert results.model_calls == results.turns * ModelPace().calls
                    costs[name].append((newt + postgres) / results.model_calls)
        for name, samples in costs.items():
            yield {
                "Agent": f"{name}, {shape.lower()}",
                "CPU ms a model call": round(median(samples), 2),
                "Over chat": ratio(median(samples), median(costs["chat"])),
            }
