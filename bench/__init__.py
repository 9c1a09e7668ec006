"""Measurements of real newt processes. `scripts/bench` runs them, and docs/performance.md has the figures.

Each is a module with `async def measure(lab)`, which yields the rows of a table and asserts that the work
it timed was really done. Like the tests, they start their servers with tests/support.
"""

NAMES = (
    "routes",
    "crowd",
    "latency",
    "idle",
    "history",
    "search",
    "workspace",
    "growth",
    "timers",
    "recurring",
    "tenants",
    "budgets",
    "ledger",
    "approvals",
    "delegation",
    "replay",
    "tool_lists",
    "accepts",
    "uploads",
    "start",
    "compose",
    "runners",
)
