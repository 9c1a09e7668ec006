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
    """Milliseconds, to about three figures."""
    return round(seconds * 1000, 2 if seconds < 0.01 else 1 if seconds < 0.1 else None)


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
    return _row(what, cases, *await medians(seconds, cases.values(), rounds))


def _row(what, headings, base, figure):
    times = dict(zip(headings, (ms(base), ms(figure)), strict=True))
    return {"ms": what, **times, "Ratio": ratio(figure, base)}


def tenfold(most, unit):
    """A tenth of the size and all of it, by their headings."""
    return {f"{most // 10:,} {unit}": most // 10, f"{most:,}": most}


async def typical(lab, seconds):
    """The median of `await seconds()`, repeated for about a second, and at most 50 times."""
    samples = [await seconds()]
    while sum(samples) < 1 and len(samples) < lab.size(50, 1):
        samples.append(await seconds())
    return median(samples)


async def as_it_grows(lab, sizes, works, grow=None):
    """A row for each of the `works`, timed at one size and then at the other. `grow(size)` comes first."""
    times = {what: [] for what in works}
    for size in sizes.values():
        if grow:
            await grow(size)
        for what, work in works.items():
            times[what].append(await typical(lab, lambda work=work, size=size: timed(work(size))))
    return [_row(what, sizes, *pair) for what, pair in times.items()]


async def by_callers(callers, count, call):
    """`call(n)` for each n below `count`, so many at once."""
    numbers = iter(range(count))

    async def caller():
        for number in numbers:
            await call(number)

    await asyncio.gather(*(caller() for _ in range(callers)))
