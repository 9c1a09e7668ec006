"""What a load test measured."""

from collections.abc import Sequence
from math import ceil

import msgspec


class Latency(msgspec.Struct):
    """Milliseconds from just before the event was posted. Percentiles are by nearest rank."""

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
    seconds: float  # from the first event to the end of the last turn
    turns: int  # that completed
    turns_per_second: float
    model_calls: int
    tool_calls: int
    open_feeds: int
    most_turns_in_flight: int  # between their `turn_started` and their end
    retries: int  # times that newt put a turn off, as in an outage
    # By cause: each planned turn that did not complete, and each feed that was lost.
    failures: dict[str, int]
    # `accepted` (the 202), `turn_started`, `first_text` (with `live_stream`) and `turn_completed`.
    latency: dict[str, Latency]
