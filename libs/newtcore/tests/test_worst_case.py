"""A host's count of one prompt lowers the bound of another, but only for what both of them hold."""

import pytest
from msgspec.structs import replace

from newtapi.content import Text
from newtcore.prompt.layers import Prompt
from newtcore.prompt.messages import Message, Reasoning, user_text
from newtcore.prompt.worst_case import PromptSize, counts_to_keep
from newtcore.session.state import PromptCount

THOUGHT = Message("assistant", (Reasoning("r", "t" * 1000), Text("So.")))
PROMPT = Prompt(b"s" * 8000, "p" * 4000, (b"a" * 8000, b"b" * 8000), (user_text("u" * 2000),))
COUNT = PromptSize(PROMPT, ["m"]).counted(b"route", 6000)


def bound(**changes):
    return PromptSize(replace(PROMPT, **changes), ["m"]).most_tokens([COUNT])


@pytest.mark.parametrize(
    ("changes", "new_bytes"),
    [
        ({}, 0),
        ({"history": (*PROMPT.history, b"c" * 3000)}, 3000),
        ({"history": (b"a" * 8000, b"x" * 8000)}, 16_000),
        ({"shared": b"x" * 8000}, 8000),
        ({"system_suffix": "é" * 2000}, 4000),
        ({"scratch": (user_text("x" * 2000),)}, 2000),
        ({"scratch": (*PROMPT.scratch, THOUGHT)}, 1000),
    ],
)
def test_each_byte_that_the_host_has_not_counted_costs_a_token(changes, new_bytes):
    assert 8000 + new_bytes < bound(**changes) < 8000 + new_bytes + 700


def test_a_count_never_raises_the_bound():
    assert bound(shared=b"", system_suffix="", history=(), scratch=()) < 600


def test_reasoning_is_never_taken_as_counted():
    size = PromptSize(replace(PROMPT, scratch=(*PROMPT.scratch, THOUGHT)), ["m"])
    assert size.most_tokens([size.counted(b"route", 6000)]) > bound() + 1000


def test_a_count_that_is_too_low_to_be_true_is_not_kept():
    assert PromptSize(PROMPT, ["m"]).counted(b"route", 100) is None


def test_a_count_that_leaves_out_the_cached_part_still_bounds_the_whole_prompt():
    size = PromptSize(PROMPT, ["m"])  # Its 30,000 bytes would be 7,500 tokens of English.
    assert size.most_tokens([size.counted(b"route", 3000)]) > 7500


def test_a_session_keeps_the_first_count_of_its_last_two_turns_on_each_route():
    kept = (PromptCount(b"main", 1, ()),)
    for turn in range(10, 60, 10):
        kept = counts_to_keep(kept, [PromptCount(b"spare", turn + step, ()) for step in range(3)])
    assert [count.tokens for count in kept] == [1, 40, 50]
