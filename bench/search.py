"""Searching 50,000 history entries and a tenth of that, and how long it makes another request wait."""

import asyncio
import string
from itertools import accumulate
from random import Random
from uuid import uuid4

from bench.lab import Agent
from bench.meters import ms, timed, typical
from newtcore.prompt.layers import write_block
from newtcore.prompt.messages import user_text

_WORDS = 20_000
_COLUMNS = ("session_id", "block", "turn", "first_seq", "entries", "body")


class _Language:
    """Made-up words with Zipf's frequencies, so that a query holds common ones as well as rare ones."""

    def __init__(self):
        self._random = random = Random(1)
        letters = string.ascii_lowercase
        self._words = ["".join(random.choices(letters, k=random.randint(3, 9))) for _ in range(_WORDS)]
        self._weights = list(accumulate(1 / rank for rank in range(1, _WORDS + 1)))

    def sentence(self, shortest, longest):
        count = self._random.randint(shortest, longest)
        return " ".join(self._random.choices(self._words, cum_weights=self._weights, k=count))


async def measure(lab):
    language = _Language()
    async with lab.newt(Agent(), grpc=True) as site:
        for entries in lab.size((5000, 50_000), (600,)):
            texts = [language.sentence(10, 40) for _ in range(entries)]
            yield {"Entries": entries} | await _searches(lab, site, f"s{entries}", texts, language)


async def _searches(lab, site, key, texts, language):
    await site.call("POST", f"sessions/{key}/tokens", {})  # creates the session
    session_id = await site.pool.fetchval("SELECT id FROM sessions WHERE key = $1", key)
    rows = [(session_id, n, uuid4(), n, 1, write_block([user_text(t)])) for n, t in enumerate(texts)]
    await site.pool.copy_records_to_table("history", records=rows, columns=_COLUMNS)
    await site.pool.execute("VACUUM ANALYZE")
    waits = []

    async def search(key):
        found = (await site.get(f"sessions/{key}/history/search?q={language.sentence(6, 6)}"))["entries"]
        assert found and all(each["entry"]["parts"][0]["text"] == texts[each["seq"]] for each in found)

    async def over_grpc():
        assert (await site.rpc.start("SearchHistory", session=key, q=language.sentence(6, 6))).entries

    async def neighbour():
        while True:
            waits.append(await timed(site.call("GET", "usage")))
            await asyncio.sleep(0.05)

    await site.call("GET", "usage")
    other = asyncio.create_task(neighbour())
    row = {
        "The first search, with no index, ms": ms(await timed(search(key))),
        "Later ones": ms(await typical(lab, lambda: timed(search(key)))),
        "Over gRPC": ms(await typical(lab, lambda: timed(over_grpc()))),
        "A fork": ms(await timed(site.call("POST", f"sessions/{key}/fork", {"into": f"{key}-fork"}))),
        "The fork's first search": ms(await timed(search(f"{key}-fork"))),
    }
    other.cancel()
    return row | {"Another caller's slowest request meanwhile": ms(max(waits))}
