"""A failing seed replays with `scripts/simulate SEED`."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from msgspec.structs import replace

from newt_runner.inbox import Inbox
from newt_runner.model.refusals import Refusals
from newt_runner.writer import SessionWriter
from newtcore.errors import LeaseLost
from newtcore.prompt.passes import next_pass
from newtcore.turn import view
from newtcore.turn.actions import Fail
from newtcore.turn.approvals import Approvals
from newtcore.turn.machine import Turn
from newtcore.turn.replies import Replies
from newtcore.turn.step import Step
from newtkit.scripted import PROTOCOLS
from support.memory_store import MemoryStore
from support.simulation.world import World, simulate

FAULTS = {"crash", "pause", "stop", "store_down", "app_down", "deploy", "cancel", "delete"}
STAFF = {"takeover", "withdraw", "retry"}
PATHS = {
    "held",
    "unknown",
    "question",
    "compacted",
    "context_overflow",
    "model_rejected",
    "press",
    "dead",
    "timer",
    "webhook",
    "cancelled",
}


def broken(seeds, **how):
    return {seed: run.faults for seed in seeds if (run := simulate(seed, **how)).faults}


@pytest.mark.parametrize("first", [0, 250, 500, 750])
def test_the_promise_holds_under_any_faults(first):
    seen = Counter()
    for seed in range(first, first + 250):
        run = simulate(seed)
        assert run.faults == [], f"seed {seed}"
        seen += run.seen
    assert seen.keys() >= FAULTS | PATHS | STAFF


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_providers_accept_every_prompt_whatever_the_replies_steers_and_failures(protocol):
    assert broken(range(80), protocol=protocol) == {}


def test_a_seed_replays_exactly_in_another_process():
    seeds = range(40)
    program = f"from support.simulation.world import simulate\nfor n in {seeds}: print(simulate(n).digest)"
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTHONHASHSEED": "random"}
    elsewhere = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).split()
    assert elsewhere == [simulate(seed).digest for seed in seeds]
    assert len(set(elsewhere)) == len(seeds)


def first_fault(containing, start=0, **how):
    """`start` skips seeds that are known not to show the fault. A stale one only makes the search longer."""
    faults = (fault for seed in range(start, start + 5000) for fault in simulate(seed, **how).faults)
    return next((fault for fault in faults if containing in fault), None)


def test_it_fails_without_the_fence():
    class Unfenced(MemoryStore):
        """Still knows a repeat, but takes any owner's word."""

        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.made = set()

        def fence(self, s, write):
            new = (write.lease, write.number) not in self.made
            self.made.add((write.lease, write.number))
            return new

        def write(self, write):
            try:
                return super().write(write)
            except AssertionError:  # a journal with two openings; look for the harm that users would see
                raise LeaseLost from None

    assert first_fault("but its history has", start=228, store=Unfenced)


def test_it_fails_without_the_awaited_intent(monkeypatch):
    async def do_not_wait(writer):
        writer.hurry()

    monkeypatch.setattr(SessionWriter, "flush", do_not_wait)
    assert first_fault("happened, but history does not know", start=223)


def test_it_fails_if_the_model_may_answer_for_the_person(monkeypatch):
    monkeypatch.setattr(Approvals, "_permitted", lambda self, question, relayed, approver: relayed)
    assert first_fault("paid before the person could have answered")


def test_it_fails_if_a_commit_sweeps_up_events_that_the_turn_never_saw():
    class Careless(MemoryStore):
        def _commit(self, s, commit):
            super()._commit(s, commit)
            s.events = {name: row for name, row in s.events.items() if row.state != "open"}

    assert first_fault("got its 202, and is gone", store=Careless)


@pytest.mark.parametrize(("news", "start"), [("a cancel", 677), ("a steer", 48)])
def test_it_fails_if_an_intent_brings_no_news(monkeypatch, news, start):
    monkeypatch.setattr(Inbox, "check_for_changes", lambda self, result: None)
    assert first_fault(f"although {news} was waiting", start)


def test_it_fails_if_a_signal_counts_as_the_persons_reply(monkeypatch):
    note_event = Approvals.note_event

    def as_a_message(self, arrival):
        return note_event(self, replace(arrival, event=replace(arrival.event, kind="message")))

    monkeypatch.setattr(Approvals, "note_event", as_a_message)
    monkeypatch.setattr(World, "kinds", ("signal",))  # A message nearly always follows a signal otherwise.
    assert first_fault("paid before the person could have answered", start=1377)


@pytest.mark.parametrize("harm", ["is wedged", "died of model_rejected"])
def test_it_fails_if_a_refusal_is_blamed_on_the_turn_without_trials(monkeypatch, harm):
    async def blame_the_turn(self, request, error):
        return Fail("model_rejected", str(error))

    monkeypatch.setattr(Refusals, "refused", blame_the_turn)
    assert first_fault(harm)


@pytest.mark.parametrize("where", ["the feed", "a webhook", "history"])
def test_it_fails_if_the_text_of_a_failed_step_stands(monkeypatch, where):
    monkeypatch.setattr(Step, "taken_back", False)
    assert first_fault(f"{where} told the person of")


def test_it_fails_if_an_agent_with_a_reply_tool_also_speaks_in_text(monkeypatch):
    monkeypatch.setattr(Replies, "text_is_private", False)
    assert first_fault("the model's private text")


def test_it_fails_if_a_pass_replaces_more_than_it_showed(monkeypatch):
    def careless(history, passes):
        return next_pass(history, passes)._replace(replaced=len(history.blocks), following=None)

    monkeypatch.setattr(view, "next_pass", careless)
    assert first_fault("which its writer never saw")


def test_it_fails_if_the_model_may_answer_any_question(monkeypatch):
    permitted = Approvals._permitted

    def as_if_the_person_had_written(self, question, *arguments):
        """Otherwise the guard for that stops nearly every try, and the search takes minutes."""
        self._person_wrote_since.add(question.id)
        return permitted(self, question, *arguments)

    monkeypatch.setattr(Approvals, "_permitted", as_if_the_person_had_written)
    monkeypatch.setattr(Approvals, "approver", lambda self, *wanted: "model")
    assert first_fault("the model answered a question that was for the")


@pytest.mark.parametrize(("times", "harm"), [(0, "was never carried out"), (2, "was carried out 2 times")])
def test_it_fails_unless_a_turn_carries_out_each_answer_once(monkeypatch, times, harm):
    start = Turn.__init__

    def miscounting(self, *arguments, **options):
        start(self, *arguments, **options)
        self._answers *= times

    monkeypatch.setattr(Turn, "__init__", miscounting)
    assert first_fault(harm)


@pytest.mark.parametrize(
    ("harm", "start"), [("the person had written since", 473), ("it had been withdrawn", 44)]
)
def test_it_fails_if_an_answer_is_sent_without_asking_the_store(harm, start):
    class Lax(MemoryStore):
        def take_approval(self, *arguments):
            return "taken"

    assert first_fault(harm, start, store=Lax)


def test_seeds_that_once_broke_a_promise_keep_it():
    assert broken([9978]) == {}  # A runner died between an answer's intent and its check.
    assert broken([1135]) == {}  # A model was silent by chance, and its prompt was cut.
