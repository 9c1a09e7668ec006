"""Run the project's main.py as the Compose service `app`."""

import hashlib
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

_NOT_CODE = shutil.ignore_patterns(
    ".*", "__pycache__", "node_modules", "*.db", "*.db-*", "*.dump", "server.toml", "compose.override.yaml"
)


def app_service(project: Path, copy: Path, variables: Collection[str], refresh: bool) -> dict[str, Any]:
    """Describe the service. It mounts a copy of the code that has no .env and that its user can read."""
    if refresh or not copy.exists():
        _copy(project, copy)
    return {
        "command": [
            *("uvicorn", "main:app", "--host", "0.0.0.0", "--port", "8000"),
            *("--no-access-log", "--timeout-keep-alive", "120"),
        ],
        "working_dir": "/app",
        "environment": ["APP_DATA=/data/app.db", *sorted(variables)],
        "volumes": [{"type": "bind", "source": str(copy), "target": "/app", "read_only": True}],
        # The label changes with the code, so Compose replaces the container after an edit.
        "labels": {"newt.code": _digest(copy)},
    }


def _copy(project: Path, copy: Path) -> None:
    def ignored(folder: str, names: list[str]) -> set[str]:
        environments = {name for name in names if Path(folder, name, "pyvenv.cfg").exists()}
        return _NOT_CODE(folder, names) | environments

    # Empty the folder but keep it, since a running container may have it mounted.
    for old in copy.glob("*"):
        (shutil.rmtree if old.is_dir() else Path.unlink)(old)
    shutil.copytree(project, copy, ignore=ignored, ignore_dangling_symlinks=True, dirs_exist_ok=True)
    # Anyone may read the copy, because its parent folder keeps this machine's other users out.
    for path in (copy, *copy.rglob("*")):
        path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            digest.update(bytes(path.relative_to(folder)) + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
