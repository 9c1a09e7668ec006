"""Who claims for a new event, and how soon: real runners, on the simulation's clock and store."""

import asyncio
from collections import Counter
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

import pytest

from newt_gateway.names import SessionName
from newt_runner.admission import Admission
from newtcore.errors import Unavailable
from newtcore.session.events import Event
from support.memory_store import MemoryStore
from support.simulation.checks import ORDINARY
from support.simulation.loop import VirtualLoop
from support.simulation.network import RemoteStore
from support.simulation.world import World


class Seen(NamedTuple):
    waits: list  # seconds from each event to its claim
    takers: list  # the runner that took each
    tries: list  # the runner of each claim, the empty ones too
    pauses: list  # seconds from a release to the same runner's next claim that took something


class Watched(RemoteStore):
    """One runner's way to the store."""

    cut = False
    _released_at = None

    def __init__(self, world, number, seen):
        super().__init__(world.store, world.network, [])
        self._number, self._seen = number, seen

    async def claim(self, limits):
        if self.cut:
            raise Unavailable("the store is away")
        self._seen.tries.append(self._number)
        claims = await self._network.call(self._store.claim, limits)
        if claims and self._released_at:
            self._seen.pauses.append(asyncio.get_running_loop().time() - self._released_at)
        for claim in claims:
            self._seen.takers.append(self._number)
            self._seen.waits.extend((claim.now - each.at).total_seconds() for each in claim.arrivals)
        return claims

    async def write(self, write):
        result = await self._network.call(self._store.write, write)
        if write.release:
            self._released_at = asyncio.get_running_loop().time()
        return result


def run(runners, posts, gap, spoil=lambda world: None, session=str, unannounced=0):
    seen = Seen([], [], [], [])

    async def live():
        world = World(0, None, MemoryStore)
        world.network.trouble, world.model.calm = 0, True
        for number in range(runners):
            world._start_runner()
            runner = world._runners[-1][1]
            runner._deps = replace(runner._deps, store=Watched(world, number, seen))
        async with world.waker.watching():
            await asyncio.sleep(0.1)
            seen.tries.clear()
            for n in range(posts):
                if n == 3:  # By now the gateway has a favourite.
                    world._runners.sort(key=lambda each: [each[1]._deps.store._number] != seen.takers[-1:])
                    spoil(world)
                world._accept(SessionName("plain", session(n)), Event(f"e{n}", ORDINARY, policy="queue"))
                await asyncio.sleep(gap)
            await world._until_settled()
        await world._end_every_process()

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        runner.run(live())
    assert len(seen.waits) == posts + unannounced
    return seen


def test_an_event_makes_one_runner_claim_and_it_is_the_same_one_for_a_while():
    waits, takers, tries, _ = run(8, posts=64, gap=0.05)
    assert max(waits) < 0.05
    assert len(tries) <= 64 + 8 * 5  # Each runner also sweeps, once a second.
    assert len(set(takers)) > 1
    assert len(list(groupby(takers))) < 16


def test_a_burst_spreads_over_all_runners():
    shares = Counter(run(8, posts=160, gap=0).takers)
    assert (len(shares), max(shares.values()) <= 40) == (8, True)


def test_events_that_queue_behind_a_turn_do_not_wait_for_the_sweep():
    [pause] = run(1, posts=2, gap=0.03, session=lambda n: "a").pauses
    assert pause < 0.03


def test_a_backlog_that_nothing_announces_is_taken_while_wake_ups_keep_coming():
    def add_backlog(world):
        for n in range(100):
            world.store.accept("plain", f"unannounced{n}", Event("e", ORDINARY))

    assert max(run(1, 20, 0.05, add_backlog, unannounced=100).waits) < 0.2


@pytest.mark.parametrize("priority", ["background", "interactive"])
def test_a_backlog_does_not_wait_for_the_sweep_if_turns_end_during_a_claim(priority):
    """The claim then fills the little room that it asked for, and yet finds the runner far from full."""

    def add_backlog_and_slow_down(world):
        store = world._runners[0][1]._deps.store
        claim = store.claim

        async def slow_claim(limits):
            claims = await claim(limits)
            await asyncio.sleep(0.3)
            return claims

        store.claim = slow_claim
        world._runners[0][1]._admission = Admission(list(world.settings.agents), 16)
        for n in range(60):
            world.store.accept("plain", f"unannounced{n}", Event("e", ORDINARY, priority=priority))

    waits = sorted(run(1, 4, 2, add_backlog_and_slow_down, unannounced=60).waits)
    assert max(later - earlier for earlier, later in pairwise(waits)) < 0.9  # A sweep would take a second.


def freeze(world):
    world._runners[0][0].frozen = True


def fill(world):
    world._runners[0][1]._admission._running["plain"] += world.settings.runner.max_sessions


def set_standby(world):
    world._runners[0][1].set_standby(True)


def cut_from_the_store(world):
    world._runners[0][1]._deps.store.cut = True


@pytest.mark.parametrize("spoil", [freeze, fill, set_standby, cut_from_the_store])
def test_a_runner_that_cannot_claim_swallows_no_wake_up(spoil):
    assert 0.1 < max(run(2, 20, 0.81, spoil).waits) < 0.15


def test_without_the_bus_the_sweep_finds_every_event():
    def lose_the_bus(world):
        world.bus.send = lambda subject, data: None

    assert 0.15 < max(run(2, 20, 0.31, lose_the_bus).waits) < 1.05
