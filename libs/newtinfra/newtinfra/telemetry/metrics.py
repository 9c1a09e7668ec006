"""A module declares its metrics at import. They do nothing unless the process serves metrics."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

QUICK = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)  # These buckets are in seconds.
SLOW = (0.01, 0.05, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 900)

Reading = Callable[[], Awaitable[None]]


class Metric:
    """This declares a metric. Its label values must come from a fixed list, never from a session or model."""

    def __init__(self, name: str, meaning: str, *labels: str, buckets: tuple[float, ...] = SLOW) -> None:
        self.name, self.meaning, self.labels, self.buckets = name, meaning, labels, buckets


class Meter:
    # This returns prometheus_client's object for a metric and its label values. It is None while metrics are
    # off.
    series: Callable[[Metric, tuple[str, ...]], Any] | None = None

    def __init__(self) -> None:
        self.readings: list[Reading] = []

    @contextmanager
    def before_each_scrape(self, reading: Reading) -> Iterator[None]:
        self.readings.append(reading)
        try:
            yield
        finally:
            self.readings.remove(reading)


meter = Meter()


class Counter(Metric):
    def add(self, amount: float, *labels: str) -> None:
        if meter.series:
            meter.series(self, labels).inc(amount)


class Gauge(Counter):
    def set(self, value: float, *labels: str) -> None:
        if meter.series:
            meter.series(self, labels).set(value)

    @contextmanager
    def counting(self, *labels: str) -> Iterator[None]:
        """Raise the value by one while the block runs."""
        self.add(1, *labels)
        try:
            yield
        finally:
            self.add(-1, *labels)


class Histogram(Metric):
    def observe(self, seconds: float, *labels: str) -> None:
        if meter.series:
            meter.series(self, labels).observe(seconds)
