"""Time, CPU and memory."""

import asyncio
import time
from contextlib import suppress
from statistics import median

import psutil


def cpu_ms(pid):
    """Of a process and all below it, those that have ended included."""
    root, seconds = psutil.Process(pid), 0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds * 1000


def ms(seconds):
    return round(seconds * 1000, 2)


def ratio(figure, base):
    """CPU is counted in ticks, so a small run may have used none."""
    return round(figure / base, 2) if base else 0


async def timed(work):
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def medians(seconds, cases, rounds):
    """Of `await seconds(case)` for each case. They take turns, so that the machine's noise falls on all."""
    samples = [[await seconds(case) for case in cases] for _ in range(rounds + 1)]
    return [median(column) for column in zip(*samples[1:], strict=True)]  # the first round warms up


async def compared(what, seconds, cases, rounds):
    """A row with the two cases side by side. `cases` are by their headings."""
    base, figure = await medians(seconds, cases.values(), rounds)
    return {"ms": what, **dict(zip(cases, (ms(base), ms(figure)), strict=True)), "ratio": ratio(figure, base)}


async def by_callers(callers, count, call):
    """`call(n)` for each n below `count`, so many at once."""
    numbers = iter(range(count))

    async def caller():
        for number in numbers:
            await call(number)

    await asyncio.gather(*(caller() for _ in range(callers)))
