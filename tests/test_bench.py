import asyncio
import os
import sys
from pathlib import Path

import pytest

from support.cli import run

ROOT = Path(__file__).parents[1]
HALVES = (
    ("routes", "crowd", "latency", "idle", "history", "workspace", "tenants"),
    ("growth", "timers", "accepts", "start", "runners", "search", "tool_lists"),
)


async def bench(*arguments):
    ran = await run(
        sys.executable, "-m", "bench", *arguments, cwd=ROOT, env=os.environ | {"PYTHONPATH": "tests"}
    )
    assert ran.status == 0, ran.err
    return ran.objects


@pytest.mark.timeout(600)  # it starts some twenty newts
async def test_every_measurement_runs_and_finds_its_work_done():
    halves = await asyncio.gather(*(bench("--small", "--json", *names) for names in HALVES))
    tables = {table["name"]: table["rows"] for half in halves for table in half}
    modules = {path.stem for path in (ROOT / "bench").glob("[a-z]*.py")}
    assert tables.keys() == modules - {"lab", "meters", "bill", "recall"}  # The last two need outside data.
    assert all(tables.values())
    assert tables["timers"][0]["fired once"] == 50
