"""`newt serve` as a child process, on a free port and a database of its own."""

import json
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

from newtcore.errors import Unavailable
from newtinfra.processes import Child, free_ports


class NewtProcess(NamedTuple):
    url: str
    pid: int  # Postgres, and with `split` the services, are its children
    log: Path


@asynccontextmanager
async def run_newt(
    tables: Mapping[str, Mapping[str, Any]], env: Mapping[str, str], *, split: bool = False
) -> AsyncIterator[NewtProcess]:
    """`tables` are those of `server.toml`. Without a `database`, it is embedded and erased at the end."""
    listen = f"127.0.0.1:{free_ports(1)[0]}"
    tables = {
        "database": {"embedded": "data"},
        **tables,
        "server": {**tables.get("server", {}), "listen": listen},
    }
    with tempfile.TemporaryDirectory(prefix="newt-") as folder:
        config, log = Path(folder, "server.toml"), Path(folder, "newt.log")
        config.write_text("".join(f"{name} = {_toml(table)}\n" for name, table in tables.items()), "utf-8")
        command = [
            sys.executable,
            "-P",
            "-m",
            "newt_cli",
            "serve",
            "--config",
            str(config),
            *["--split"] * split,
        ]
        with log.open("wb") as output:
            child = Child(command, env={**os.environ, **env}, output=output)

        async def ready() -> bool:
            return f"newt on {listen} is ready".encode() in log.read_bytes()

        try:
            if not await child.reaches(ready):
                raise Unavailable(f"newt did not start: {log.read_text(errors='replace').strip()}")
            yield NewtProcess(f"http://{listen}", child.pid, log)
        finally:
            await child.stop()


def _toml(value: object) -> str:
    """TOML writes all but tables as JSON does."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
