from itertools import count

import pytest

from newtapi.content import ToolCall
from newtcore.builtins.checkpoint import Checkpoint
from newtcore.codec import encode
from newtcore.prompt.history import History
from newtcore.prompt.layers import read_block, text_of, write_block
from newtcore.prompt.messages import Reasoning, user_text
from newtcore.turn import ending
from newtcore.turn.actions import AskModel, Finish
from support.turns import Played, arrival, call

TURNS = tuple(write_block([user_text(f"{n} " + "x" * 380)]) for n in range(10))
PROMISED = Checkpoint(commitments=("Call the bank.",))


def compacting(checkpoint=None):
    return Played(history=History(TURNS, checkpoint), compaction=True, history_budget=1000)


def test_compaction_is_due_only_past_the_budget():
    for blocks, due in ((TURNS, "due"), (TURNS[:5], "none")):
        assert Played(history=History(blocks), history_budget=1000).end().compaction == due


def test_a_compaction_adds_one_instruction_to_the_same_prompt():
    prompt, usual = compacting().turn.prompt(), Played(history=History(TURNS)).turn.prompt()
    assert (prompt.shared, prompt.history, len(prompt.scratch)) == (usual.shared, usual.history, 1)


def test_a_checkpoint_keeps_what_was_saved_and_the_turns_that_fit_in_a_quarter():
    played = compacting()
    note = call("remember", note="Likes tea")
    assert played.step("Saving", note, call("checkpoint", memory=["m"])) == Finish()
    commit = played.end().commit
    assert (commit.checkpoint, commit.kept_blocks, commit.webhook) == (Checkpoint(memory=("m",)), 2, None)
    assert [part for part in played.kept() if isinstance(part, ToolCall)] == [note]
    assert b"Saving" not in commit.block


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ({"memory": [" "], "resolved": ["Call the bank."]}, "empty"),
        ({"memory": ["x" * 1000], "resolved": ["Call the bank."]}, "at most 250"),
        ({"memory": ["m"]}, "Call the bank"),
        ({"memory": "m"}, "memory"),
    ],
)
def test_a_bad_checkpoint_is_refused_as_a_result(arguments, why):
    played = compacting(PROMISED)
    assert played.step(call("checkpoint", **arguments)) == AskModel(None)
    assert why in played.told[0]


@pytest.mark.parametrize("where", ["commitments", "resolved"])
def test_a_commitment_is_carried_or_resolved(where):
    assert (
        compacting(PROMISED).step(call("checkpoint", tone="warm", **{where: ["call the bank"]})) == Finish()
    )


def test_checkpoint_works_only_in_a_compaction_and_sending_only_outside():
    for played, name in ((Played(), "checkpoint"), (compacting(), "send"), (compacting(), "end_turn")):
        assert played.step(call(name, memory=["m"])) == AskModel(None)
        assert (played.ran, played.calls[0].result.status) == ([], "not_run")


def test_a_model_that_writes_no_checkpoint_is_reminded_once_and_then_fails():
    played = compacting()
    assert played.step("Done") == AskModel(None)
    release = played.end(played.step("Done"))
    assert (release.compaction, release.commit.checkpoint, release.commit.block) == ("failed", None, None)


def test_an_interrupted_compaction_is_no_failure():
    release = compacting().end(ending.INTERRUPTED)
    assert (release.compaction, release.error) == ("same", None)


def test_the_checkpoint_comes_first_and_no_block_is_empty():
    shown = History((TURNS[0], write_block(()), b'{"messages":[],"format":1}'), PROMISED).shown
    assert b"Call the bank." in shown[0]
    assert shown[1:] == TURNS[:1]


def test_shortening_never_repeats_a_request_keeps_the_checkpoint_and_ends():
    played = Played(arrival(text="e" * 900_000), history=History(TURNS * 20, PROMISED))
    played.step(Reasoning("main", "signed"), call("lookup"), results={"lookup": {"content": "r" * 50_000}})
    sizes = [len(encode(played.turn.prompt()))]
    while shortening := played.turn.view.smaller():
        played.apply(shortening)
        prompt = played.turn.prompt()
        sizes.append(len(encode(prompt)))
        assert prompt.history[0] == played.turn.history.checkpoint_block
        assert b"signed" not in encode(prompt.scratch)
        assert b"[cut: " in encode(prompt.scratch)
    assert sizes == sorted(set(sizes), reverse=True)
    assert len(encode(prompt.scratch)) < 2000
    assert played.recovered().prompt() == prompt
    assert played.kept()[0].text == "e" * 900_000


def test_a_compaction_in_passes_replaces_no_turn_before_all_of_it_was_shown():
    words = [f"<{n}>" for n in range(3000)]
    texts = [" ".join(part) for part in (words[:200], words[200:400], words[400:2800], words[2800:])]
    history, state, shown = History(tuple(write_block([user_text(text)]) for text in texts)), None, ""
    for passes in count(1):
        played = Played(compaction=True, history=history, state=state)
        while sum(map(len, played.turn.prompt().history)) > 4000:
            played.apply(played.turn.view.smaller())
        prompt = played.turn.prompt()
        assert played.recovered().prompt() == prompt
        for message in (message for block in prompt.history[bool(state) :] for message in read_block(block)):
            if not text_of(message).startswith("[cut"):
                shown += text_of(message).removeprefix("[part of one long turn]\n")
        played.step(call("checkpoint", memory=[f"pass {passes}"]))
        release = played.end()
        commit = release.commit
        replaced = history.blocks[: len(history.blocks) - commit.kept_blocks]
        assert all(text_of(message) in shown for block in replaced for message in read_block(block))
        history = History((*history.blocks[len(replaced) :], commit.block), commit.checkpoint)
        state = commit.state
        if release.compaction != "due":
            break
    assert 5 < passes < 20 and state.passes is None and all(text in shown for text in texts)
