"""2,000 turns in flight at a real model's pace, with 5,000 feeds open."""

import asyncio

from bench.lab import AGENT, ONE_CALL, Agent
from newt_cli.loadtest.workload import Load, ModelPace


async def measure(lab):
    for shape, split in lab.shapes.items():
        yield {"Shape": shape} | await _crowd(lab, split)


async def _crowd(lab, split):
    load = lab.size(Load(2000, 1, 3000), Load(5, 1, 5))
    agent = Agent(ModelPace(seconds=lab.size(5, 0.05)), live_stream=True)
    agents = {AGENT: agent, "warm": ONE_CALL}
    async with lab.newt(agents, f"[runner]\nmax_sessions = {2 * load.sessions}", split) as site:
        await site.turn("s", "warm")
        family, sizes = site.family(), []

        def sample():
            sizes.append(sum(process.memory_info().rss for process in family))

        async def keep_sampling():
            while True:
                await asyncio.sleep(0.25)
                sample()

        def ready():
            sample()
            samplers.append(asyncio.create_task(keep_sampling()))

        samplers, before = [], sum(site.cpu())
        sample()
        try:
            results = await site.drive(load, on_ready=ready)
        finally:
            for sampler in samplers:
                sampler.cancel()
        cpu = sum(site.cpu()) - before
    assert results.open_feeds == load.sessions + load.feeds
    assert lab.small or results.most_turns_in_flight == load.sessions
    assert results.latency["first_text"].count == results.turns
    idle, with_feeds, *_ = sizes
    return {
        "Turns in flight": results.most_turns_in_flight,
        "Feeds": results.open_feeds,
        "Failed": sum(results.failures.values()),
        "A turn, p50 s": round(results.latency["turn_completed"].p50 / 1000, 1),
        "Longest": round(results.latency["turn_completed"].max / 1000, 1),
        "CPU ms a call": round(cpu / results.model_calls, 1),
        "Idle MB": round(idle / 1e6),
        "Peak MB": round(max(sizes) / 1e6),
        "kB a feed": round((with_feeds - idle) / results.open_feeds / 1e3),
        "kB a turn": round((max(sizes) - with_feeds) / results.most_turns_in_flight / 1e3),
    }
