"""One Markdown table: a column for each system, and a row for each number's median over the runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

ROWS = {
    "cpu_total_ms": "CPU ms a model call",
    "cpu_system_ms": "... in the system",
    "cpu_postgres_ms": "... in Postgres",
    "cpu_broker_ms": "... in NATS, Restate or Temporal",
    "cpu_first10_ms": "... in the first 10 turns",
    "cpu_last10_ms": "... in the last 10 turns",
    "cpu_growth": "... the last 10 over the first 10",
    "turns_per_s": "Turns a second",
    "receipt_p50_ms": "Receipt, p50 ms",
    "receipt_p90_ms": "Receipt, p90 ms",
    "first_request_p50_ms": "Event to model request, p50 ms",
    "first_request_p90_ms": "Event to model request, p90 ms",
    "peak_pss_mb": "Peak PSS, MB",
    "wal_kb_per_turn": "WAL a turn, kB",
    "request_kb_per_turn": "Model requests a turn, kB",
    "uncached_kb_per_turn": "... uncached",
    "cached_percent": "... cached, %",
    "streamed_percent": "Model calls streamed, %",
}
RATIOS = {"cpu_total_ms": "CPU", "turns_per_s": "Turns", "first_request_p90_ms": "Event to request p90"}


@dataclass
class Result:
    system: str
    numbers: dict[str, float] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    failure: str | None = None


def cell(value: float) -> str:
    return f"{value:.{0 if value >= 100 or value == 0 else 1 if value >= 10 else 2}f}"


def median_cell(results: Sequence[Result], key: str) -> str:
    values = [result.numbers[key] for result in results if key in result.numbers]
    return cell(median(values)) if values else ""


def ratio_cell(results: Sequence[Result], bases: Sequence[Result], key: str) -> str:
    """Each ratio is taken within one run, because the machine's speed drifts between runs."""
    ratios = [
        result.numbers[key] / base.numbers[key]
        for result, base in zip(results, bases, strict=True)
        if result.numbers and base.numbers
    ]
    if not ratios or results is bases:
        return ""
    spread = f" ({cell(min(ratios))} to {cell(max(ratios))})" if len(ratios) > 1 else ""
    return cell(median(ratios)) + spread


def render(profile: str, runs: Sequence[Sequence[Result]]) -> str:
    columns = list(zip(*runs, strict=True))
    first = columns[0]
    rows = [[label, *(median_cell(column, key) for column in columns)] for key, label in ROWS.items()]
    rows += [
        [f"{label}, over {first[0].system}", *(ratio_cell(column, first, key) for column in columns)]
        for key, label in RATIOS.items()
    ]
    heading = [f"`{profile}`, median of {len(runs)}", *(column[0].system for column in columns)]
    table = [heading, ["---"] * len(heading), *(row for row in rows if any(row[1:]))]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in table]
    lines.append("")
    for column in columns:
        name = column[0].system
        lines.append(f"{name}: " + ", ".join(map(" ".join, column[0].versions.items())))
        lines += [f"{name} FAILED: {result.failure}" for result in column if result.failure]
    return "\n".join(lines)
