"""The slow lane in which files are written, and the chunks that go through it."""

import asyncio
import os

import pytest

from newtcore.ports.files import CHUNK_BYTES
from newtinfra.postgres.bulk import BulkLane
from newtinfra.postgres.files import _in_chunks
from support.clock import idle_clock


def never():
    return float("-inf")


async def test_a_small_file_overtakes_and_a_caller_that_leaves_holds_nobody_up():
    lane, order = BulkLane(never), []

    async def write(moved):
        async with lane.enter(moved):
            order.append(moved)

    async with lane.enter(0):
        writers = {moved: asyncio.create_task(write(moved)) for moved in (9, 1, 5, 3)}
        await asyncio.sleep(0)
        writers[1].cancel()
    await asyncio.wait(writers.values())
    assert order == [3, 5, 9]


async def test_a_caller_that_is_cancelled_just_as_it_is_let_in_passes_the_lane_on():
    lane = BulkLane(never)

    async def write():
        async with lane.enter(0):
            return "written"

    with idle_clock():
        async with lane.enter(0):
            first, second = asyncio.create_task(write()), asyncio.create_task(write())
            await asyncio.sleep(0)
        # This timer fires right after the one that lets the first in, and before that one can run.
        asyncio.get_running_loop().call_later(0, first.cancel)
        assert await asyncio.wait_for(second, 1) == "written"
    assert first.cancelled()


async def test_a_burst_goes_at_once_and_then_the_lane_rests_twice_as_long_as_it_works():
    lane, loop, rests = BulkLane(never), asyncio.get_running_loop(), []
    with idle_clock():
        for _ in range(7):
            asked = loop.time()
            async with lane.enter(0):
                rests.append(round(loop.time() - asked, 2))
                await asyncio.sleep(0.03)
    assert rests == [0, 0, 0, 0, 0, 0.05, 0.06]


@pytest.mark.parametrize(("busy_ms", "waited_ms"), [(0, 2), (4, 7), (500, 10)])
async def test_the_lane_gives_way_to_other_statements_but_not_for_ever(busy_ms, waited_ms):
    loop = asyncio.get_running_loop()
    with idle_clock():
        ended, lane = -1, BulkLane(lambda: min(loop.time(), ended + busy_ms / 1000))
        for seconds in (0.125, 0.001):  # The first uses up the saved rest.
            async with lane.enter(0):
                await asyncio.sleep(seconds)
        ended = loop.time() - 1e-6
        async with lane.enter(0):
            assert round((loop.time() - ended) * 1000) == waited_ms


async def test_pieces_of_any_size_become_whole_chunks():
    pieces = [os.urandom(size) for size in (*[3] * 300, 0, CHUNK_BYTES - 900, 2 * CHUNK_BYTES + 5, 7)]

    async def content():
        for piece in pieces:
            yield piece

    chunks = [b"".join(parts) async for parts in _in_chunks(content())]
    assert [len(chunk) for chunk in chunks] == [CHUNK_BYTES] * 3 + [12]
    assert b"".join(chunks) == b"".join(pieces)
