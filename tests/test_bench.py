import asyncio
import os
import sys
from pathlib import Path

import pytest

from support.cli import run

ROOT = Path(__file__).parents[1]


async def bench(*arguments):
    ran = await run(
        sys.executable, "-m", "bench", *arguments, cwd=ROOT, env=os.environ | {"PYTHONPATH": "tests"}
    )
    assert ran.status == 0, ran.err
    return ran.objects


@pytest.mark.timeout(600)  # it starts some thirty newts
async def test_every_measurement_runs_and_finds_its_work_done():
    modules = {path.stem for path in (ROOT / "bench").glob("[a-z]*.py")}
    names = sorted(modules - {"copies", "lab", "meters", "bill", "recall"})  # The last two need outside data.
    halves = await asyncio.gather(*(bench("--small", "--json", *names[half::2]) for half in (0, 1)))
    tables = {table["name"]: table["rows"] for half in halves for table in half}
    assert sorted(tables) == names
    assert all(tables.values())
    assert tables["timers"][0]["Fired exactly once"] == 50
