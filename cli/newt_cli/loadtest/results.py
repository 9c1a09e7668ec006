"""These types hold what a load test measured."""

from collections.abc import Sequence
from math import ceil

import msgspec


class Latency(msgspec.Struct):
    """Times are in milliseconds from just before the event was posted. Percentiles are by nearest rank."""

    count: int
    p50: float
    p90: float
    p99: float
    max: float


def summarise(seconds: Sequence[float]) -> Latency:
    ordered = sorted(seconds)
    ranks = (ceil(len(ordered) * percent / 100) for percent in (50, 90, 99, 100))
    return Latency(len(ordered), *(round(ordered[rank - 1] * 1000, 2) for rank in ranks))


class Results(msgspec.Struct):
    seconds: float  # This runs from the first event to the end of the last turn.
    turns: int  # Only completed turns count.
    turns_per_second: float
    model_calls: int
    tool_calls: int
    open_feeds: int
    most_turns_in_flight: int  # A turn is in flight from its `turn_started` frame to its end.
    retries: int  # This counts the times that newt postponed a turn, as it does in an outage.
    # This counts, for each cause, the planned turns that did not complete and the feeds that were lost.
    failures: dict[str, int]
    # The keys are `accepted` (the 202), `turn_started`, `first_text` (with `live_stream`) and
    # `turn_completed`.
    latency: dict[str, Latency]
