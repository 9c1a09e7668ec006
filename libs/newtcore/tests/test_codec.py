import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from newtcore.codec import clean, decode, nested_deeper
from newtcore.errors import Invalid

TEXT = st.lists(st.sampled_from(["\0", "\ud83d", "\ude00", "😀", "\\", "u0000", "ud83d", '"', "[", "é"])).map(
    "".join
)
VALUES = st.recursive(TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=12)
# No deadline for an example, which a busy machine can miss.
STEADY = settings(deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))


@STEADY
@given(TEXT)
def test_nul_and_half_an_emoji_become_the_replacement_character(text):
    document = json.dumps(text)
    assert decode(document.encode(), str) == clean(json.loads(document))


def depth(value):
    if isinstance(value, str):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


@STEADY
@given(VALUES, st.integers(0, 4))
def test_nesting_counts_brackets_outside_strings(value, limit):
    assert nested_deeper(json.dumps(value).encode(), limit) == (depth(value) > limit)


@pytest.mark.parametrize(
    ("data", "why"), [(b'"caf\xe9"', "UTF-8"), (b"[" * 10**6, "nested"), (b"{", "truncated")], ids=range(3)
)
def test_bad_json_names_its_fault(data, why):
    with pytest.raises(Invalid, match=why):
        decode(data, object)
