from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from newt_toolhost.adapters.sse import EventStream

LINES = [
    b": hello",
    b"",
    b"id: 1",
    b"retry: 250",
    b"data:",
    b"",
    b"event: message",
    b"data: a",
    b"data:b",
    b"",
]


@given(st.sampled_from([b"\n", b"\r", b"\r\n"]), st.sets(st.integers(1, 80)))
def test_events_do_not_depend_on_line_ends_or_on_where_chunks_fall(end, cuts):
    stream = end.join([*LINES, b"id: 2", b"data: unfinished", b""])
    edges = [0, *sorted(cuts), len(stream)]
    events = EventStream(limit=100)
    found = [data for start, stop in pairwise(edges) for data in events.feed(stream[start:stop])]
    assert (found, events.last_id, events.retry_seconds) == ([b"a\nb"], "1", 0.25)
