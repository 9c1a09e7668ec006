from zlib import crc32

import pytest

from newtapi.content import Text, ToolCall, ToolResult
from newtapi.context import PageRead, Skill
from newtapi.records import Usage
from newtcore.builtins.checkpoint import Checkpoint
from newtcore.codec import restore
from newtcore.errors import Invalid
from newtcore.ports.tools import Tool
from newtcore.prompt.history import History
from newtcore.prompt.layers import text_of, write_block
from newtcore.prompt.messages import Message, Reasoning
from newtcore.prompt.prefix import Options
from newtcore.session.state import SessionState
from newtcore.turn import ending
from newtcore.turn.actions import AskModel, Fail, Finish, RunCalls, TakeSteers
from newtcore.turn.journal import Entry, Intended, Returned, Steered, Unsent
from support.turns import NOW, TURN, Played, arrival, call, prefix

FAILS = {"status": "error"}


def test_a_reply_without_calls_ends_the_turn():
    assert Played().step("Hi") == Finish()


def test_end_turn_waits_for_the_calls_beside_it():
    played = Played()
    assert played.step(call("end_turn"), call("send"), call("book"), call("lookup")) == Finish()
    assert played.ran == [["book", "lookup"], ["send"]]


@pytest.mark.parametrize(
    ("tool", "ends"), [("lookup", True), ("book", False), ("send", False), ("typo", False)]
)
def test_end_turn_yields_to_a_failure_that_matters(tool, ends):
    assert (Played().step("Bye.", call(tool), call("end_turn"), results={tool: FAILS}) == Finish()) is ends


@pytest.mark.parametrize("first", ["book", "pay", "typo"])
def test_nothing_is_sent_after_a_failure_in_the_step(first):
    played = Played()
    played.step(call(first), call("send"), results={first: FAILS})
    assert played.told[1].startswith("Not run: ")
    assert ["send"] not in played.ran


def test_outward_calls_run_one_at_a_time():
    played = Played()
    played.step(call("send"), call("pay"))
    assert played.ran == [["send"], ["pay"]]


def test_a_waiting_steer_holds_outward_calls_three_times():
    played = Played()
    for number in range(2, 5):
        assert played.step(call("send"), steer_waiting=True) == TakeSteers()
        played.apply(Steered((arrival(number),)))
    assert played.ran == []
    played.step(call("send"), steer_waiting=True)
    assert played.ran == [["send"]]


def test_a_steer_holds_only_a_call_that_certainly_has_not_started():
    played = Played()
    played.reply(send := call("send"))
    played.apply(Intended((send.id,)))
    assert isinstance(played.advance(steer_waiting=True), RunCalls)
    played.apply(Unsent(send.id))
    assert played.advance(steer_waiting=True) == TakeSteers()


def test_a_full_turn_leaves_steers_for_the_next():
    assert Played(arrival(text="x" * 200_000)).advance(steer_waiting=True) == AskModel(None)


def test_an_empty_reply_gets_one_reminder():
    played = Played()
    assert played.step(Reasoning("main", "hm")) == AskModel(None)
    assert "empty" in played.last_text
    assert [message.role for message in played.turn.prompt().scratch] == ["user", "user"]
    assert played.step() == Finish()


def test_text_that_cannot_reach_the_person_gets_one_reminder():
    played = Played(options=Options())
    assert played.step("Hi", call("end_turn")) == AskModel(None)
    assert "cannot see" in played.last_text
    assert played.step("Hi") == Finish()


def test_no_reminder_is_due_after_a_send_without_outward_tools_or_on_the_last_call():
    assert Played(options=Options()).step("Hi", call("send"), call("end_turn")) == Finish()
    assert Played(options=Options(), tools=()).step("Hi") == Finish()
    assert Played(options=Options(), max_model_calls=1).step("Hi") == Finish()


def test_the_first_call_has_its_own_effort():
    played = Played(first_call_effort="low", effort="high")
    assert played.advance() == AskModel("low")
    assert played.step(call("lookup")) == AskModel("high")


def test_a_turn_fails_when_its_calls_are_used_up():
    played = Played(max_model_calls=2)
    played.step(call("lookup"))
    assert played.step(call("lookup"), steer_waiting=True).code == "max_model_calls"


@pytest.mark.parametrize(("last", "code"), [("end_turn", None), ("lookup", "max_turn_tokens")])
def test_past_its_tokens_a_turn_gets_one_more_call(last, code):
    played = Played(max_turn_tokens=100)
    assert played.step(call("lookup"), usage=Usage(90, output_tokens=11)) == AskModel(None)
    assert "end_turn" in played.last_text
    assert getattr(played.step(call(last)), "code", None) == code


def test_the_goal_is_recited_before_the_fifth_call_and_every_fourth_after():
    played, recited = Played(recite=True, max_model_calls=20), []
    for made in range(1, 14):
        played.step(call("lookup"))
        recited += [made + 1] * played.last_text.startswith("<goal>\nThis turn is about:\n> Hello")
    assert recited == [5, 9, 13]


@pytest.mark.parametrize(
    ("fields", "why"), [({"stop": "cut"}, "cut off"), ({"malformed": (0,)}, "JSON object")]
)
def test_a_broken_call_neither_runs_nor_stays(fields, why):
    played = Played()
    played.step(call("send"), **fields)
    assert played.ran == []
    assert why in played.told[0]
    assert played.kept() == [Text("Hello")]


def test_call_ids_are_unique_in_the_session():
    earlier = write_block([Message("assistant", (call("book", id="old"), call("book", id="batch.0")))])
    played = Played(history=History((earlier,)))
    played.step(*(call("send", id=name) for name in ("new", "new", "old", "batch", "", "new.1", "a\nb")))
    played.step(call("send", id="new"))
    ids = [each.id for step in played.turn.steps for each in step.calls.values()]
    assert ids[0] == "new"
    assert len({"old", "batch", "", "new.1", "a\nb", *ids}) == 5 + 8
    assert played.turn.steps[0].calls["new"].key == f"assistant/ana:{TURN}:new"


def test_a_short_id_is_not_trusted_once_history_is_out_of_sight():
    played = Played(history=History((), Checkpoint(memory=("m",))))
    played.step(call("send", id="call_0"))
    assert played.calls[0].id != "call_0"


@pytest.mark.parametrize("tool", ["send", "upsert"])
def test_an_idempotent_write_of_unknown_outcome_keeps_its_key_until_it_is_known(tool):
    played, keys = Played(), []
    for text, status in (("a", "unknown"), ("b", "ok"), ("a", "ok"), ("a", "ok")):
        played.step(call(tool, text=text), results={tool: {"status": status}})
        keys.append(played.calls[0].key)
    assert keys[0] == keys[2]
    assert len(set(keys)) == 3


def test_any_other_write_of_unknown_outcome_is_not_made_again_however_the_model_insists():
    played = Played()
    played.step(call("book", day=1, hour=9), results={"book": {"status": "unknown"}})
    played.step(call("book", hour=9, day=1))
    assert "could take effect twice" in played.told[0]
    played.step(call("batch", calls=[{"name": "book", "arguments": {"day": 1, "hour": 9}}]))
    played.step(call("book", day=2, hour=9))
    assert played.ran == [["book"], ["book"]]
    assert played.recovered().prompt() == played.turn.prompt()


def test_after_a_crash_only_a_repeatable_call_is_made_again():
    played = Played()
    played.reply(book := call("book"), upsert := call("upsert"))
    played.apply(Intended((book.id, upsert.id)))
    assert [each.id for each in played.advance().calls] == [upsert.id]
    assert played.calls[0].result.status == "unknown"


def test_a_recovered_turn_has_the_same_prompt():
    played = Played(arrival(kind="signal"))
    played.step(Reasoning("main", "hm"), "So", call("lookup", z=1.5, a=2**70), call("book"))
    played.apply(Steered((arrival(2),)))
    played.step()
    assert played.recovered().prompt() == played.turn.prompt()


def test_a_tool_learns_only_of_reads_that_the_model_has_seen():
    played = Played()
    played.step(call("read_file", path="a"), results={"read_file": {"reads": (PageRead("a", "1"),)}})
    played.reply(read := call("read_file", path="a"), call("send"))
    played.advance()
    played.apply(Returned(read.id, "ok", "", reads=(PageRead("a", "2"),)))
    assert played.turn.pages_read == {"a": "1"}


def test_the_prompt_alone_shows_when_and_from_whom_an_event_came():
    played = Played(arrival(1, "Hi"), arrival(2, "Paid", kind="signal"))
    first, second = map(text_of, played.turn.prompt().scratch)
    assert first == "[2027-01-01T09:00:00Z]\nHi"
    assert "from the application" in second
    assert played.kept() == [Text("Hi"), Text("Paid")]


def test_history_keeps_text_and_what_was_done():
    played = Played()
    results = {"book": {"content": "x" * 600, "note": "(changed)"}, "send": {"summary": "Sent."}}
    book, send = call("book"), call("send")
    played.step(Reasoning("main", "hm"), "On it", call("lookup"), book, send, results=results)
    assert played.kept()[1:] == [
        Text("On it"),
        book,
        send,
        ToolResult(book.id, "x" * 500 + "\n[cut: 100 more characters]", False),
        ToolResult(send.id, "Sent.", False),
    ]


def batch(*names):
    return call("batch", id="b", calls=[{"name": name, "arguments": {}} for name in names])


def test_a_batch_answers_as_one_and_its_calls_keep_their_own_rules():
    played = Played()
    played.step(batch("send", "lookup", "book"))
    assert played.ran == [["lookup", "book"], ["send"]]
    assert played.calls[0].key.endswith(":b.0")
    [result] = played.turn.prompt().scratch[-1].parts
    assert (result.call_id, result.content.count("done")) == ("b", 3)
    assert [part.id for part in played.kept() if isinstance(part, ToolCall)] == ["b.0", "b.2"]


@pytest.mark.parametrize(
    "names", [(), ("send", "pay"), ("end_turn",), ("batch",), ("checkpoint",), ("book",) * 11]
)
def test_a_batch_that_breaks_a_rule_runs_nothing(names):
    played = Played()
    played.step(batch(*names), call("send"))
    assert played.ran == []
    assert all(told.startswith("Not run: ") for told in played.told)


def test_a_note_has_a_limit():
    played = Played()
    played.step(call("remember", note="x" * 1000), call("remember", note="x" * 1001))
    assert [each.result.status for each in played.calls] == ["ok", "not_run"]


def test_a_failed_turn_without_effects_leaves_history_alone():
    played = Played()
    played.step("Hm", call("lookup"))
    release = played.end(Fail("model_rejected", "no"))
    assert (release.commit.block, release.commit.consumed, release.commit.dead) == (None, (), (1,))
    assert (release.error, release.commit.webhook.outcome) == ("no", "failed")


@pytest.mark.parametrize("failure", [Fail("crashed", "five times"), ending.CANCELLED])
def test_a_turn_that_stops_midway_leaves_no_call_without_a_result(failure):
    played = Played()
    played.reply(book := call("book"), call("send"))
    played.apply(Intended((book.id,)))
    results = [part.content for part in played.kept(failure) if isinstance(part, ToolResult)]
    assert [content.split(":")[0] for content in results] == ["The outcome is unknown", "Not run"]


def test_the_system_prompt_ends_with_pinned_text_and_then_the_skills():
    assert prefix(skills=(Skill("writing", "How to write.", "Well."),)).system_suffix("Be kind.") == (
        "\n\n<pinned>\nBe kind.\n</pinned>"
        "\n\n<skills>\nLoad a skill with load_skill before doing what it covers.\n"
        "- writing: How to write.\n</skills>"
    )


def test_optional_builtins_are_listed_only_when_they_can_be_used():
    assert prefix().builtin_names == {
        "read_file",
        "glob",
        "grep",
        "end_turn",
        "remember",
        "batch",
        "checkpoint",
        "search_history",
    }
    more = prefix(skills=(Skill("a", "", ""),), options=Options(timers=True)).builtin_names
    assert more - prefix().builtin_names == {"load_skill", "schedule", "unschedule"}


def test_a_tool_may_not_take_a_builtins_name():
    own_schedule = (Tool("schedule", "", {}, "app"),)
    assert "schedule" in prefix(own_schedule).tools
    for tools, options in (
        (own_schedule, Options(timers=True)),
        ((Tool("load_skill", "", {}, "app"),), None),
    ):
        with pytest.raises(Invalid, match="two tools share the name"):
            prefix(tools, options)


@pytest.mark.parametrize("limit", [{"max_model_calls": 2}, {"max_turn_tokens": 1}])
def test_a_step_that_was_held_is_not_the_turns_last(limit):
    played = Played(**limit)
    played.step(call("lookup"), usage=Usage(5))
    assert played.step(call("send"), call("end_turn"), steer_waiting=True) == TakeSteers()
    played.apply(Steered((arrival(2),)))
    assert played.step(call("send"), call("end_turn")) == Finish()


def test_a_read_with_wrong_arguments_stops_nothing():
    assert Played().step(call("read_file", file="a"), call("send"), call("end_turn")) == Finish()


def test_text_of_an_earlier_step_also_needs_a_way_to_the_person():
    played = Played(options=Options())
    played.step("It is 42.", call("lookup"))
    assert played.step(call("end_turn")) == AskModel(None)


def test_half_an_answer_is_marked_as_one():
    played = Played()
    played.step("Take 10 mg, but nev", stop="cut")
    assert played.end().commit.webhook.reply.startswith("Take 10 mg, but nev\n[cut: ")
    assert played.kept()[1].text == played.end().commit.webhook.reply


def test_a_large_result_in_a_batch_gets_the_room_that_the_others_leave():
    played = Played()
    played.step(batch("lookup", "book"), results={"lookup": {"content": "x" * 50_000 + "[read on]"}})
    assert "[read on]" in played.turn.prompt().scratch[-1].parts[0].content


def test_nobody_waits_for_a_timer():
    assert Played(arrival(deliver_at=NOW)).turn.lane == "background"
    assert Played(arrival(deliver_at=NOW), arrival(2)).turn.lane == "interactive"


def test_a_journal_of_format_1_leaves_out_the_block_that_it_withheld():
    refused = Played(arrival(text="poison"))
    refused.step(call("book"))
    block = refused.end(Fail(ending.REJECTED, "flagged")).commit.block
    played = Played(history=History((block,)), state=restore(b'{"suspect":%d}' % crc32(block), SessionState))

    played.apply(*restore(b'[{"type":"withheld"}]', list[Entry]))

    [marker] = played.turn.prompt().history
    assert b"poison" not in marker and b"book (succeeded)" in marker
