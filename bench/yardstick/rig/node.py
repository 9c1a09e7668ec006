"""Node, and one cached node_modules for each folder in pins/."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from bench.yardstick.rig.procs import Failure
from bench.yardstick.rig.venvs import CACHE, ROOT

OLDEST, FETCHED = 22, "26.10.0"
GC_TUNING = "--max-semi-space-size=64"


def version(node: str | Path) -> str:
    return subprocess.check_output([node, "--version"], text=True).strip().removeprefix("v")


@cache
def binary() -> Path:
    if (found := shutil.which("node")) and int(version(found).split(".")[0]) >= OLDEST:
        return Path(found)
    prefix = CACHE / f"nodejs-{FETCHED}"
    if not (prefix / "bin" / "node").exists():
        if not shutil.which("micromamba"):
            raise Failure(f"neither Node {OLDEST}+ nor `micromamba` is on PATH")
        install = ["micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge", f"nodejs={FETCHED}"]
        subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
    return prefix / "bin" / "node"


def modules(name: str) -> Path:
    pins = ROOT / "pins" / name
    prefix = CACHE / f"{name}-{hashlib.sha256((pins / 'package-lock.json').read_bytes()).hexdigest()[:12]}"
    if not (prefix / "complete").exists():
        print(f"installing {name}", file=sys.stderr)
        shutil.copytree(pins, prefix, dirs_exist_ok=True)
        quiet = ["--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]
        install = ["npm", "ci", "--ignore-scripts", *quiet]
        env = os.environ | {"PATH": f"{binary().parent}:{os.environ['PATH']}"}
        subprocess.run(install, cwd=prefix, env=env, check=True, stdout=subprocess.DEVNULL)
        (prefix / "complete").touch()
    return prefix / "node_modules"


def versions(installed: Path, packages: tuple[str, ...]) -> dict[str, str]:
    found = {p: json.loads((installed / p / "package.json").read_text())["version"] for p in packages}
    return {"node": version(binary())} | found
