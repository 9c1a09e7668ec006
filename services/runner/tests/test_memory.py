"""A runner's memory follows the turns that are running, and not those that have ended."""

import asyncio
import gc

from newtcore.session.events import Event
from newtcore.turn.machine import Turn
from support.memory_store import MemoryStore
from support.simulation.app import mark
from support.simulation.loop import VirtualLoop
from support.simulation.world import LEASE, World


def turns_in_memory():
    return sum(type(each) is Turn for each in gc.get_objects())


def test_a_finished_turn_is_freed_without_the_garbage_collector():
    async def run():
        world = World(0, None, MemoryStore)
        world.network.trouble, world.model.calm = 0, True
        session, _ = world.store.accept("plain", "a", Event("e", f"e {mark('plain', 'a')}"))
        before = turns_in_memory()
        world._start_runner()
        await asyncio.sleep(5 * LEASE)
        after = turns_in_memory()
        await world._end_every_process()
        assert [commit.record.outcome for commit in session.commits] == ["completed"]
        assert after == before

    gc.disable()
    try:
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            runner.run(run())
    finally:
        gc.enable()
