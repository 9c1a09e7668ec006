import asyncio
import time

from newtinfra import deltas
from newtinfra.deltas import MergedText
from support.wire import Heard


async def test_the_first_text_goes_at_once_and_the_rest_together_by_itself():
    heard = Heard()
    merged = MergedText(heard, interval=0.01)
    for delta in ("", "a", "b", "c"):
        merged.text(delta)
    assert heard.texts() == ["a"]
    assert [await heard.next("text"), await heard.next("text")] == [("a",), ("bc",)]
    merged.close()


async def test_a_reset_drops_held_text_and_the_next_attempt_starts_at_once():
    heard = Heard()
    merged = MergedText(heard, interval=600)
    merged.started()
    merged.text("a")
    merged.text("lost")
    merged.reset()
    merged.text("b")
    merged.text("c")
    assert heard.events == [("started",), ("text", "a"), ("reset",), ("text", "b")]
    merged.flush()
    merged.flush()
    assert heard.texts() == ["a", "b", "c"]
    merged.close()


async def test_nothing_is_heard_after_closing():
    heard = Heard()
    merged = MergedText(heard, interval=0)
    merged.text("a")
    merged.text("b")
    merged.close()
    await asyncio.sleep(0.001)  # timers fire in order, so this one follows its own
    assert heard.texts() == ["a"]


async def test_a_loop_that_is_behind_gets_fewer_pieces_and_all_the_text(monkeypatch):
    monkeypatch.setattr(deltas, "_PAUSE_PER_LATENESS", 10_000)
    monkeypatch.setattr(deltas, "_LONGEST_PAUSE_SECONDS", 600)
    heard, loop = Heard(), asyncio.get_running_loop()
    merged = MergedText(heard, interval=0.001)
    merged.text("a")
    merged.text("b")
    time.sleep(0.03)
    assert [await heard.next("text"), await heard.next("text")] == [("a",), ("b",)]
    merged.text("c")
    seen = loop.create_future()
    loop.call_later(0.01, lambda: seen.set_result(heard.texts()))
    assert await seen == ["a", "b"]
    merged.flush()
    assert heard.texts() == ["a", "b", "c"]
    merged.close()
