"""Measure agent runtimes side by side on one scripted workload."""

import argparse
import json
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import aiohttp
import uvloop

from bench.yardstick.rig import restate, systems
from bench.yardstick.rig.measure import PROFILES, Profile, measure
from bench.yardstick.rig.postgres import postgres
from bench.yardstick.rig.procs import Failure, free_port, healthy, started
from bench.yardstick.rig.table import Result, render


def start_mock(stack: ExitStack, name: str, scratch: Path) -> str:
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", f"bench.yardstick.mocks.{name}", str(port)]
    stack.enter_context(started(command, scratch / f"{name}.log", lambda: healthy(url)))
    return url


def run_one(name: str, profile: Profile, project: Path) -> Result:
    """Every system gets a new Postgres and new mocks. Logs are kept only after a failure."""
    result, scratch = Result(name), Path(tempfile.mkdtemp(prefix=f"yardstick-{name}-"))
    is_newt = name.startswith("newt")
    try:
        with ExitStack() as stack:
            if name == "restate":
                stack.enter_context(restate.offline())
            database = stack.enter_context(postgres(scratch))
            model, app = start_mock(stack, "model", scratch), start_mock(stack, "app", scratch)
            stage = systems.Stage(database.url, model, app, scratch)
            launch = systems.newt(name, stage, project) if is_newt else systems.peer(name, stage)
            system = stack.enter_context(launch)
            result.versions = system.versions | {"postgres": database.query("show server_version").split()[0]}
            result.numbers = uvloop.run(measure(profile, system, database, stage, keyed_sends=is_newt))
    except* (Failure, OSError, aiohttp.ClientError, subprocess.CalledProcessError) as errors:
        error = errors.exceptions[0]
        reason = str(error) if isinstance(error, Failure) else f"{type(error).__name__} {error}"
        result.failure = f"{reason} (logs in {scratch})"
    if not result.failure:
        shutil.rmtree(scratch)
    return result


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/yardstick", description=__doc__)
    parser.add_argument("--profile", choices=PROFILES, default="quick")
    parser.add_argument("--project", type=Path, default=Path(), help="newt's checkout (default: this one)")
    parser.add_argument("--runs", type=int, default=1, help="how often each system runs; they take turns")
    parser.add_argument("--json", action="store_true", help="every run as JSON, and the table on stderr")
    parser.add_argument(
        "systems", nargs="+", choices=systems.NAMES, metavar="SYSTEM", help=", ".join(systems.NAMES)
    )
    args = parser.parse_args()
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, so that children are stopped

    runs = []
    for number in range(1, args.runs + 1):
        results = []
        for name in args.systems:
            print(f"run {number} of {args.runs}: {name}", file=sys.stderr)
            results.append(run_one(name, PROFILES[args.profile], args.project.resolve()))
        runs.append(results)
    print(render(args.profile, runs), file=sys.stderr if args.json else sys.stdout)
    if args.json:
        print(json.dumps({"profile": args.profile, "runs": runs}, default=asdict, indent=2))
    return 1 if any(result.failure for results in runs for result in results) else 0


sys.exit(main())
