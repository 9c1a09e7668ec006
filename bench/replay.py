"""`newt replay` of 1,000 sessions of two turns, against a tenth of that."""

import resource

from bench.copies import copy_session
from bench.lab import AGENT, Agent
from bench.meters import timed

_TURNS = 2


def _commands_cpu_ms():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) * 1000


async def measure(lab):
    sizes = lab.size((100, 1000), (2,))
    async with lab.newt(Agent()) as site:
        for _ in range(_TURNS):
            await site.turn("seed")
        await copy_session(site.pool, "seed", max(sizes))

        async def replay(sessions):
            lines = await site.cli("replay", AGENT, "--sample", str(sessions), "--json", "--fail-on-diff")
            assert len(lines.splitlines()) == sessions * _TURNS

        for sessions in sizes:
            before = _commands_cpu_ms(), *site.cpu()
            seconds = await timed(replay(sessions))
            after = _commands_cpu_ms(), *site.cpu()
            command, newt, postgres = (
                round((now - then) / sessions / _TURNS, 1) for now, then in zip(after, before, strict=True)
            )
            yield {
                "Sessions": sessions,
                "Seconds": round(seconds, 1),
                "The command's CPU ms a turn": command,
                "newt's": newt,
                "Postgres's": postgres,
            }
