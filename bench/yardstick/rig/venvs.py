"""Cached virtual environments, all on one Python: one for each file in pins/, and one for newt."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
REPOSITORY = ROOT.parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "newt-yardstick"
PYTHON = os.environ["YARDSTICK_PYTHON"]


def _folder(name: str, identity: bytes) -> Path:
    return CACHE / f"{name}-{hashlib.sha256(identity + PYTHON.encode()).hexdigest()[:12]}"


def venv_python(name: str) -> Path:
    pins = ROOT / "pins" / f"{name}.txt"
    venv = _folder(name, pins.read_bytes())
    if not (venv / "complete").exists():
        print(f"installing {name}", file=sys.stderr)
        subprocess.run(["uv", "venv", "-q", "--no-project", "--clear", "-p", PYTHON, venv], check=True)
        subprocess.run(["uv", "pip", "sync", "-q", "--compile-bytecode", "-p", venv, pins], check=True)
        (venv / "complete").touch()
    return venv / "bin" / "python"


def newt_programs(project: Path) -> Path:
    """Install a checkout's locked dependencies outside its own .venv, and return the `bin` folder."""
    venv = _folder("newt", bytes(project))
    env = os.environ | {"UV_PROJECT_ENVIRONMENT": str(venv)}
    sync = ["uv", "sync", "-q", "--frozen", "--no-dev", "--compile-bytecode", "-p", PYTHON]
    subprocess.run(sync, cwd=project, env=env, check=True)
    return venv / "bin"


def versions(python: Path, packages: tuple[str, ...]) -> dict[str, str]:
    code = (
        "import importlib.metadata as m, platform, sys;"
        "print(platform.python_version(), *map(m.version, sys.argv[1:]))"
    )
    found = subprocess.check_output([python, "-I", "-c", code, *packages], text=True)
    return dict(zip(("python", *packages), found.split(), strict=True))
