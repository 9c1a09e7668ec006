"""What one more step or event costs in a long turn or a full inbox, against a tenth of that size."""

import asyncio
from itertools import count

from bench.lab import ONE_CALL, Agent
from bench.meters import by_callers, compared, timed
from newt_cli.loadtest.workload import Load, ModelPace


async def measure(lab):
    calls, events, rounds = lab.size((100, 900, 3), (30, 20, 1))
    agents = {f"calls{each}": Agent(ModelPace(calls=each)) for each in (calls // 10, calls)}
    async with lab.newt(agents | {"load": ONE_CALL}) as site:
        keys = count()

        async def model_call(each):
            sessions = lab.size(10, 1)
            results, *cpu = await site.cost(Load(sessions, calls // each), f"calls{each}")
            assert results.model_calls == sessions * calls
            return sum(cpu) / 1000 / results.model_calls

        async def held(waiting):
            key = f"s{next(keys)}"
            await site.turn(key)
            await site.call("POST", f"sessions/{key}/pause")
            await by_callers(16, waiting, lambda _: site.post(key, policy="queue"))
            assert (await site.get(f"sessions/{key}"))["pending_events"] == waiting
            return key

        async def drained(waiting):
            key = await held(waiting)

            async def drain():
                await site.call("POST", f"sessions/{key}/resume", {})
                while (await site.get(f"sessions/{key}"))["pending_events"]:
                    await asyncio.sleep(0.005)

            seconds = await timed(drain())
            status = await site.get(f"sessions/{key}")
            assert (status["dead_events"], status["last_error"]) == (0, None)
            return seconds / waiting

        yield await compared(
            f"CPU a model call, in a turn of {calls}",
            model_call,
            {"A tenth of the size": calls // 10, "The whole": calls},
            rounds,
        )
        inboxes = {"A tenth of the size": await held(events // 10), "The whole": await held(events)}
        yield await compared(
            f"A 202, with {events} events waiting", lambda key: timed(site.post(key)), inboxes, rounds * 5
        )
        yield await compared(
            f"Answering {events} waiting events, for each",
            drained,
            {"A tenth of the size": events // 10, "The whole": events},
            rounds,
        )
