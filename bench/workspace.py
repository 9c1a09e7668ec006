"""A workspace of 5,000 pages of 2 kB, against one with a tenth of that."""

import time
from random import Random

from bench.lab import Agent
from bench.meters import compared, tenfold
from newt_cli.loadtest.workload import MockPages
from newtapi.context import Page
from newtcore.builtins.glob import Glob
from newtcore.builtins.grep import Grep
from newtcore.builtins.read_file import ReadFile
from newtcore.errors import Invalid
from newtinfra.settings.tables import Limits
from support.local_calls import run

_LIMIT = Limits().result_chars
_WORDS = ["order", "invoice", "café", "refund", "sent", "to", "the", "customer", "on", "Monday", "42", "\n"]


def _pages(count):
    random = Random(count)
    paths = [f"orders/{number % 50}/{number}.md" for number in range(count)]
    texts = [" ".join(random.choices(_WORDS, k=340)) for _ in paths]
    texts[::100] = [f"{text}\nPaid by cheque.\n" for text in texts[::100]]
    return [Page((path,), path, "1", text) for path, text in zip(paths, texts, strict=True)]


async def _glob(pages):
    assert (
        len((await run(Glob("orders/7/*.md"), pages, limit=_LIMIT)).content.splitlines()) == len(pages) // 50
    )


async def _rare(pages):
    assert len((await run(Grep(r"(?i)paid by \w+"), pages, limit=_LIMIT)).reads) == len(pages) // 100


async def _common(pages):
    assert (await run(Grep("refund"), pages, limit=_LIMIT)).content.endswith(
        "Narrow the pattern or the glob]"
    )


async def _missing(pages):
    try:
        await run(ReadFile("order/7/7.md"), pages)
    except Invalid as error:
        assert "orders/7/7.md" in str(error)
    else:
        raise AssertionError("it read a page that is not there")


_SEARCHES = {
    "`glob`": _glob,
    "`grep`, with a hit in one page of 100": _rare,
    "`grep`, with hits in every page, until the result is full": _common,
    "`read_file` of a misspelt path, which names the nearest": _missing,
}


async def measure(lab):
    most, rounds = lab.size((5000, 15), (1000, 1))
    counts = tenfold(most, "pages")
    workspaces = {heading: _pages(count) for heading, count in counts.items()}
    for what, work in _SEARCHES.items():

        async def seconds(pages, work=work):
            began = time.perf_counter()
            await work(pages)
            return time.perf_counter() - began

        yield await compared(what, seconds, workspaces, rounds)

    agents = {f"pages{count}": Agent(workspace=MockPages(count)) for count in counts.values()}
    async with lab.newt(agents) as site:

        async def turn(count):
            return (await site.turn("s", f"pages{count}"))["turn_completed"]

        yield await compared("A whole turn, to which the app sends every page", turn, counts, rounds)
