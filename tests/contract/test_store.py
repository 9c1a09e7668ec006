"""One suite for the store on Postgres and for the one in memory, which the simulation trusts."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from newt_runner.webhooks import Lane
from newtapi.records import WebhookBody
from newtcore.builtins.checkpoint import Checkpoint
from newtcore.errors import LeaseLost
from newtcore.ports.store import Release, Write, compaction_wait_seconds
from newtcore.session.events import Event
from newtcore.session.state import SessionState
from newtcore.turn.journal import Intended
from support.stores import LEASE, MemoryBench, PostgresBench, claim_limits, commit, opening
from support.turns import prefix


@pytest.fixture(params=["memory", "postgres"])
async def bench(request, postgres):
    if request.param == "memory":
        yield MemoryBench()
    else:
        async with PostgresBench.open(postgres) as opened:
            yield opened


def ids(claim):
    return [arrival.event.id for arrival in claim.arrivals]


async def test_a_session_has_one_owner_who_gets_its_events_in_order(bench):
    await bench.post("a", "b", "a")
    claim = await bench.claim()
    assert (ids(claim), claim.live_seq, claim.last_event) == (["a", "b"], 2, claim.arrivals[1].inbox_id)
    await bench.post("c")
    assert await bench.claim() is None


async def test_an_expired_lease_passes_on_with_its_journal_and_the_old_owner_is_refused(bench):
    await bench.post("a")
    old = await bench.claim()
    entries = (opening(old), Intended(("call",)))
    await bench.store.write(Write(old.lease, 1, entries[:1]))
    await bench.store.write(Write(old.lease, 2, entries[1:]))
    await bench.advance(LEASE + 1)
    new = await bench.claim()
    assert (new.journal, new.arrivals, new.deaths) == (entries, (), 1)
    for attempt in (bench.store.write(Write(old.lease, 3)), bench.store.waiting(old.lease, [], True)):
        with pytest.raises(LeaseLost):
            await attempt


async def test_a_runner_that_stands_aside_gets_only_what_has_waited(bench):
    await bench.post("a")
    limits = replace(claim_limits(), waited_seconds=60)
    assert not await bench.store.claim(limits)
    await bench.advance(61)
    assert len(await bench.store.claim(limits)) == 1


async def test_only_a_renewal_extends_the_lease(bench):
    await bench.post("a")
    claim = await bench.claim()
    for number, renew in ((1, True), (2, False)):
        await bench.advance(LEASE * 0.6)
        assert await bench.claim() is None
        await bench.store.write(Write(claim.lease, number, renew=renew))
    await bench.advance(LEASE * 0.6)
    assert await bench.claim()


async def test_a_repeated_write_changes_nothing_and_a_hole_is_refused(bench):
    await bench.post("a")
    claim = await bench.claim()
    first = Write(claim.lease, 1, (opening(claim),), (b"{}", b"{}"))
    last = Write(claim.lease, 2, frames=(b"{}",), release=Release(commit(claim)))
    with pytest.raises(LeaseLost):
        await bench.store.write(last)
    results = [await bench.store.write(write) for write in (first, first, last, last, first)]
    assert [(s.live_seq, s.repeat) for s in results] == [
        (3, False),
        (3, True),
        (4, False),
        (4, True),
        (4, True),
    ]
    with pytest.raises(LeaseLost):
        await bench.store.write(Write(claim.lease, 3))
    await bench.post("b")
    assert len((await bench.claim()).history.blocks) == 1


async def test_a_zombie_does_not_match_a_new_session_under_its_key(bench):
    await bench.post("a")
    old = await bench.claim()
    assert not await bench.delete(force=False)
    assert await bench.delete(force=True)
    await bench.post("a")
    new = await bench.claim()
    assert (new.lease.epoch, new.live_seq) == (old.lease.epoch, 2)
    with pytest.raises(LeaseLost):
        await bench.store.write(Write(old.lease, 1))


async def test_a_commit_consumes_exactly_what_the_turn_took(bench):
    await bench.post("a")
    claim = await bench.claim()
    await bench.post("queued", policy="queue")
    await bench.post("steer", "steer too")
    known = [claim.arrivals[0].inbox_id]
    assert (await bench.store.waiting(claim.lease, known, False)).steers == ()
    waiting = await bench.store.waiting(claim.lease, known, True)
    assert ([steer.event.id for steer in waiting.steers], waiting.interactive) == (
        ["steer", "steer too"],
        True,
    )
    state = SessionState(overflowed=True)
    await bench.release(claim, commit(claim, consumed=(*known, waiting.steers[0].inbox_id), state=state))
    after = await bench.claim()
    assert (ids(after), after.journal, after.state) == (["queued", "steer too"], (), state)
    assert after.settled_event == waiting.latest.last_event


async def test_a_dead_event_waits_for_a_retry_and_keeps_its_place(bench):
    await bench.post("a")
    claim = await bench.claim()
    await bench.release(claim, commit(claim, consumed=(), dead=(claim.arrivals[0].inbox_id,)), error="no")
    assert await bench.claim() is None
    await bench.post("b")
    assert [await bench.retry(event_id) for event_id in "aab"] == [True, False, False]
    assert ids(await bench.claim()) == ["a", "b"]


async def test_only_an_event_that_no_turn_has_taken_can_be_withdrawn_and_the_last_ends_a_wait(bench):
    await bench.post("a")
    claim = await bench.claim()
    await bench.post("b")
    assert [await bench.withdraw(event_id) for event_id in "ab"] == [False, True]
    await bench.release(claim, failures=1, wait_seconds=60, seen_event=claim.last_event)
    assert await bench.withdraw("a")
    await bench.post("c", priority="background")
    claim = await bench.claim()
    assert (ids(claim), claim.failures) == (["c"], 0)


async def test_a_pause_holds_events_and_compaction_but_not_an_open_turn(bench):
    await bench.post("a")
    claim = await bench.claim()
    await bench.pause(True)
    await bench.post("held")
    waiting = await bench.store.waiting(claim.lease, [claim.last_event], True)
    assert (waiting.steers, waiting.interactive) == ((), False)
    await bench.store.write(Write(claim.lease, 1, (opening(claim),), release=Release(compaction="due")))
    resumed = await bench.claim()
    assert (len(resumed.journal), resumed.compaction) == (1, "waiting")
    await bench.release(resumed, commit(claim))
    assert await bench.claim() is None
    await bench.pause(False)
    assert ids(await bench.claim()) == ["held"]


async def test_a_backlog_comes_in_portions(bench):
    await bench.post("huge", text="x" * 300_000)
    await bench.post(*map(str, range(101)))
    portions = []
    while claim := await bench.claim():
        portions.append(len(claim.arrivals))
        await bench.release(claim, commit(claim))
    assert portions == [1, 100, 1]


async def test_a_wait_ends_with_time_or_an_interactive_event(bench):
    async def fail(claim):
        await bench.release(claim, error="down", failures=3, wait_seconds=60, seen_event=claim.last_event)

    await bench.post("a")
    await fail(await bench.claim())
    await bench.post("b", priority="background")
    assert await bench.claim() is None
    await bench.advance(61)
    await fail(claim := await bench.claim())
    assert claim.failures == 3
    await bench.post("c")
    claim = await bench.claim()
    await bench.post("before the wait began")
    await fail(claim)
    assert await bench.claim()


async def test_timers_fire_in_time_order_and_never_steer(bench):
    soon = datetime.now(UTC) + timedelta(seconds=100)
    await bench.post("a")
    claim = await bench.claim()
    timers = [
        Event(name, "x", deliver_at=soon + timedelta(seconds=n), by_agent=True)
        for n, name in enumerate("xyz")
    ]
    await bench.release(claim, commit(claim, timers=tuple(reversed(timers))))
    assert await bench.claim() is None
    await bench.post("b")
    claim = await bench.claim()
    assert [timer.event.id for timer in await bench.store.timers(claim.lease)] == ["x", "y", "z"]
    await bench.advance(200)
    assert (await bench.store.waiting(claim.lease, [claim.last_event], True)).steers == ()
    await bench.release(claim, commit(claim, unscheduled=("y",)))
    claim = await bench.claim()
    assert (ids(claim), claim.background) == (["x", "z"], True)


async def test_a_checkpoint_cuts_live_history(bench):
    for block in (b"1", b"2", b"3"):
        await bench.post(block.decode())
        claim = await bench.claim()
        await bench.release(claim, commit(claim, block=block), compaction="due")
    claim, checkpoint = await bench.claim(), Checkpoint(tone="warm")
    assert (claim.compaction, claim.background, claim.history.blocks) == ("due", True, (b"1", b"2", b"3"))
    await bench.release(
        claim, commit(claim, block=b"4", checkpoint=checkpoint, kept_blocks=1), compaction="none"
    )
    assert await bench.claim() is None
    await bench.post("next")
    history = (await bench.claim()).history
    assert (history.blocks, history.checkpoint, history.just_compacted) == ((b"3", b"4"), checkpoint, True)


async def test_a_failed_compaction_waits_ten_minutes_doubling_whatever_turns_come(bench):
    await bench.post("a")
    claim = await bench.claim()
    await bench.release(claim, commit(claim), compaction="due")
    for minutes in (10, 20):
        claim = await bench.claim()
        wait = compaction_wait_seconds(claim.compaction_failures)
        await bench.release(claim, compaction="failed", compaction_wait_seconds=wait)
        await bench.post(str(minutes))
        claim = await bench.claim()
        assert claim.compaction == "waiting"
        await bench.release(claim, commit(claim), compaction="due")
        await bench.advance(minutes * 60 - 100)
        assert await bench.claim() is None
        await bench.advance(101)
    assert (await bench.claim()).compaction == "due"


async def test_a_cancel_lasts_until_its_turn_ends_and_cuts_a_wait_short(bench):
    await bench.post("a")
    assert not await bench.cancel()
    claim = await bench.claim()
    assert await bench.cancel()
    assert (await bench.store.write(Write(claim.lease, 1, (opening(claim),)))).cancel
    await bench.store.write(
        Write(claim.lease, 2, release=Release(wait_seconds=60, seen_event=claim.last_event))
    )
    resumed = await bench.claim()
    assert resumed.cancel
    await bench.release(resumed, commit(claim))
    await bench.post("b")
    assert not (await bench.claim()).cancel


async def test_deaths_count_until_the_turn_advances_and_suspects_run_apart(bench):
    await bench.post("a", key="one")
    await bench.post("a", key="two")
    for deaths in (0, 1):
        assert [claim.deaths for claim in await bench.store.claim(claim_limits())] == [deaths] * 2
        await bench.advance(LEASE + 1)
    assert await bench.store.claim(claim_limits(suspects=0)) == []
    [claim] = await bench.store.claim(claim_limits())
    assert claim.deaths == 2
    await bench.store.write(Write(claim.lease, 1, (opening(claim),)))
    await bench.advance(LEASE + 1)
    assert [claim.deaths for claim in await bench.store.claim(claim_limits(suspects=0))] == [1]


async def test_a_write_reports_the_steers_that_a_retry_or_a_resume_lets_go(bench):
    await bench.post("dead")
    claim = await bench.claim()
    await bench.release(claim, commit(claim, consumed=(), dead=(claim.last_event,)))
    await bench.post("a")
    claim = await bench.claim()
    await bench.pause(True)
    await bench.post("held")
    held = await bench.store.write(Write(claim.lease, 1))
    await bench.pause(False)
    resumed = await bench.store.write(Write(claim.lease, 2))
    await bench.retry("dead")
    retried = await bench.store.write(Write(claim.lease, 3))
    assert held.last_event < resumed.last_event < retried.last_event


async def test_a_lease_that_is_given_back_is_no_death_and_erases_none(bench):
    await bench.post("a")
    await bench.claim()
    await bench.advance(LEASE + 1)
    for _ in range(3):
        [claim] = await bench.store.claim(claim_limits(suspects=0))
        assert (claim.deaths, ids(claim)) == (1, ["a"])
        for _repeat in range(2):
            assert not await bench.store.give_back([claim.lease])
        with pytest.raises(LeaseLost):
            await bench.store.write(Write(claim.lease, 1))


async def test_a_lease_that_is_given_back_after_another_runner_took_over_is_no_death_either(bench):
    await bench.post("a")
    old = await bench.claim()
    for _ in range(3):
        await bench.advance(LEASE + 1)
        [new] = await bench.store.claim(claim_limits(suspects=0))
        await bench.store.give_back([old.lease])
        assert (new.deaths, await bench.claim()) == (1, None)
        old = new


async def test_interactive_sessions_go_first_then_the_agent_that_runs_least(bench):
    await bench.post("a", key="chore", priority="background")
    for agent, key in (("busy", "b1"), ("busy", "b2"), ("busy", "b3"), ("other", "o1")):
        await bench.post("a", agent=agent, key=key)
    agents = {"assistant": (0, 9), "busy": (5, 2), "other": (0, 9)}
    assert [claim.key for claim in await bench.store.claim(claim_limits(2, agents=agents))] == ["o1", "b1"]
    agents["busy"] = (6, 1)
    assert [claim.key for claim in await bench.store.claim(claim_limits(background=0, agents=agents))] == [
        "b2"
    ]
    assert [claim.key for claim in await bench.store.claim(claim_limits(agents=agents))] == ["b3", "chore"]


async def test_a_prefix_comes_back_with_the_same_bytes(bench):
    saved = prefix()
    await asyncio.gather(bench.store.save_prefix(saved), bench.store.save_prefix(saved))
    loaded = await bench.store.load_prefix(saved.digest)
    assert (loaded.digest, loaded.shared) == (saved.digest, saved.shared)


async def test_a_sessions_webhooks_are_offered_one_at_a_time(bench):
    for turn in ("first", "second", "third"):
        await bench.post(turn)
        claim = await bench.claim()
        body = WebhookBody("assistant", "ana", turn, "completed", (), None, {})
        await bench.release(claim, commit(claim, webhook=body))
    room = {("assistant", lane): 5 for lane in Lane}
    [first] = await bench.webhooks.take(room, 10)
    assert await bench.webhooks.take(room, 10) == []
    await bench.webhooks.failed(first, "500", 100)
    await bench.advance(11)
    assert await bench.webhooks.take(room, 10) == []
    await bench.advance(90)
    [again] = await bench.webhooks.take(room, 10)
    assert (again.body, again.attempt) == (first.body, 2)
    assert await bench.webhooks.delivered(again)
    assert not await bench.webhooks.delivered(first)
    [second] = await bench.webhooks.take(room, 10)
    assert b"second" in second.body
    assert (first.lane, again.lane, second.lane) == (Lane.NEW, Lane.RETRY, Lane.BACKLOG)


async def test_a_cancel_before_the_turn_opens_means_only_the_events_that_were_taken(bench):
    await bench.post("a")
    await bench.claim()
    assert await bench.cancel()
    await bench.post("later")
    await bench.advance(LEASE + 1)
    await bench.release(await bench.claim())
    claim = await bench.claim()
    assert (claim.cancel, ids(claim)) == (True, ["a"])
    await bench.release(claim, commit(claim, consumed=()))  # a compaction
    claim = await bench.claim()
    assert (claim.cancel, ids(claim)) == (True, ["a"])
    await bench.release(claim, commit(claim))
    claim = await bench.claim()
    assert (claim.cancel, ids(claim)) == (False, ["later"])


async def test_events_that_wait_out_an_outage_can_be_cancelled_but_a_bug_still_waits(bench):
    await bench.post("a")
    claim = await bench.claim()
    await bench.release(claim, failures=1, wait_seconds=60, seen_event=claim.last_event)
    assert await bench.cancel()
    claim = await bench.claim()
    assert (claim.cancel, ids(claim)) == (True, ["a"])
    await bench.release(claim, died=True, wait_seconds=60, seen_event=claim.last_event)
    assert await bench.claim() is None


async def test_an_agent_is_probed_with_its_newest_session_that_has_not_failed(bench):
    await bench.post("a", key="failed")
    await bench.release(await bench.claim(), failures=1)
    for key in ("old", "new", "failed"):
        await bench.post("b", key=key)
    probing = replace(claim_limits(), probed=("assistant",))
    assert [claim.key for claim in await bench.store.claim(probing)] == ["new", "old", "failed"]


async def test_cancelling_a_compaction_means_the_messages_behind_it_and_no_timer(bench):
    await bench.post("timer", deliver_at=datetime.now(UTC))
    claim = await bench.claim()
    await bench.store.write(Write(claim.lease, 1, (replace(opening(claim), arrivals=(), compaction=True),)))
    await bench.post("before", priority="background")
    await bench.post("message")
    await bench.post("after", priority="background")
    assert await bench.cancel()
    await bench.store.write(Write(claim.lease, 2, release=Release(commit(claim, consumed=()))))
    claim = await bench.claim()
    assert (claim.cancel, ids(claim)) == (True, ["before", "message"])


async def test_a_release_says_whether_the_session_has_more_to_do(bench):
    await bench.post("a")
    first = await bench.claim()
    await bench.post("b")
    assert not (await bench.store.write(Write(first.lease, 1))).due
    for _ in range(2):  # The repeat says so too, since the first answer may have been lost.
        assert (await bench.store.write(Write(first.lease, 2, release=Release(commit(first))))).due
    await bench.post("c")
    second = await bench.claim()
    waiting = Release(wait_seconds=60, seen_event=second.last_event)
    assert not (await bench.store.write(Write(second.lease, 1, release=waiting))).due
