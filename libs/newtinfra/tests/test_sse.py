from itertools import pairwise

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from newtinfra.sse import EventStream, EventTooLarge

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


@settings(deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from([b"\n", b"\r", b"\r\n"]), st.sets(st.integers(1, 80)))
def test_events_do_not_depend_on_line_ends_or_on_where_chunks_fall(end, cuts):
    stream = end.join([*LINES, b"id: 2", b"data: unfinished", b""])
    edges = [0, *sorted(cuts), len(stream)]
    events = EventStream(limit=100)
    found = [data for start, stop in pairwise(edges) for data in events.feed(stream[start:stop])]
    assert (found, events.last_id, events.retry_seconds) == ([b"a\nb"], "1", 0.25)


@pytest.mark.parametrize(
    "chunks",
    [[b"data: " + b"x" * 100 + b"\n\n"], [b"data: ", *[b"x" * 10] * 10], [b"data: x\n"] * 20],
    ids=["whole", "an endless line", "endless lines"],
)
def test_an_event_past_the_limit_is_refused(chunks):
    events = EventStream(limit=100)
    with pytest.raises(EventTooLarge):
        for chunk in chunks:
            events.feed(chunk)


def test_the_limit_is_for_one_event():
    assert EventStream(limit=100).feed(b"data: x\n\n" * 50) == [b"x"] * 50


def test_a_restart_forgets_only_the_unfinished_event():
    events = EventStream()
    events.feed(b"id: 1\ndata: a\n\nid: 2\ndata: b\ndata: c")
    events.restart()
    assert (events.feed(b"data: d\n\n"), events.last_id) == ([b"d"], "1")
