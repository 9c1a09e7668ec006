import argparse
import io
import sys
import time
from contextlib import redirect_stdout
from importlib import import_module

import uvloop

from bench import NAMES
from bench.lab import open_lab
from newt_cli.serve.lifetime import allow_many_connections
from newt_cli.terminal import print_json


def title(name):
    return import_module(f"bench.{name}").__doc__.splitlines()[0]


def present(name, rows, seconds):
    """Print a Markdown table, which docs/performance.md takes as it is."""
    cells = [[cell if isinstance(cell, str) else f"{cell:,}" for cell in row.values()] for row in rows]
    print(f"{name} ({seconds:.0f} s): {title(name)}\n")
    print(f"| {' | '.join(rows[0])} |\n|{'---|' * len(rows[0])}")
    print(*(f"| {' | '.join(row)} |" for row in cells), "", sep="\n", flush=True)


async def quietly(work):
    """Each newt prints its log as it ends, which matters only after a failure."""
    logs = io.StringIO()
    try:
        with redirect_stdout(logs):
            return await work
    except Exception:
        print(logs.getvalue()[-4000:], file=sys.stderr)
        raise


async def main(options):
    allow_many_connections()
    async with open_lab(options.small) as lab:
        for name in options.names or NAMES:
            began = time.monotonic()
            rows = await quietly(lab.run(name))
            if options.json:
                print_json({"name": name, "rows": rows})
            else:
                present(name, rows, time.monotonic() - began)


parser = argparse.ArgumentParser(
    "scripts/bench",
    description="Measure newt on loopback. A wrong result is an error; a slow one is only a figure.",
    epilog="\n".join(f"{name:<11}{title(name)}" for name in NAMES),
    formatter_class=argparse.RawDescriptionHelpFormatter,
)
parser.add_argument("names", nargs="*", metavar="NAME", help="all of them by default")
parser.add_argument("--small", action="store_true", help="tiny sizes, to check that it works")
parser.add_argument("--json", action="store_true", help="one line of JSON for each measurement")
options = parser.parse_args()
if unknown := [name for name in options.names if name not in NAMES]:
    parser.error(f"there is no measurement {unknown[0]!r}. Choose from {', '.join(NAMES)}")
uvloop.run(main(options))
