"""One message on an idle system, in milliseconds from the start of its POST."""

import asyncio

from bench.lab import Agent
from newt_cli.loadtest.results import summarise
from newt_cli.loadtest.workload import ModelPace

# The first token comes a millisecond into the call, and the call outlasts any gathering of tokens.
_AGENT = Agent(ModelPace(seconds=0.1, tokens=100, calls=1), live_stream=True)
_STEPS = {"202": "The 202", "request": "The model request", "text_delta": "The first `text_delta`"}
_QUIET_SECONDS = 0.4  # longer than a runner keeps an idle gRPC stream


async def measure(lab):
    for shape, split in lab.shapes.items():
        turns = []
        async with lab.newt(_AGENT, split=split) as site:
            await site.turn("warm")
            for number in range(lab.size(30, 1)):
                await asyncio.sleep(_QUIET_SECONDS)
                turns.append(await site.turn(f"s{number % 10}"))
        for step, name in _STEPS.items():
            times = summarise([turn.get(step, turn["reply"]) for turn in turns])  # a late feed gets no deltas
            yield {
                "ms from the start of the POST to": f"{name}, {shape.lower()}",
                "p50": times.p50,
                "p90": times.p90,
            }
