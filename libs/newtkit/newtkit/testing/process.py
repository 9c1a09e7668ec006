"""Run `newt serve` as a child process with its own port and database, or a Postgres for the app."""

import json
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

try:
    from newtcore.errors import Unavailable
    from newtlocal.postgres import open_embedded
    from newtlocal.processes import Child, free_ports, listening
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "newtkit.testing and the `newt` fixture start a real newt, and only the kit is installed."
        " Install the root of newt's repository in its place: it includes the kit.",
        name=error.name,
    ) from error


class NewtProcess(NamedTuple):
    url: str
    pid: int  # Postgres, and with `split` the services, are children of this process.
    log: Path


@asynccontextmanager
async def run_newt(
    tables: Mapping[str, Mapping[str, Any]], env: Mapping[str, str], *, split: bool = False
) -> AsyncIterator[NewtProcess]:
    """Run newt with these tables of `server.toml`.

    The default database is embedded, and erased at the end.
    """
    [port] = free_ports(1)
    server = {**tables.get("server", {}), "listen": f"127.0.0.1:{port}"}
    tables = {"database": {"embedded": "data"}, **tables, "server": server}
    with tempfile.TemporaryDirectory(prefix="newt-") as folder:
        config = Path(folder, "server.toml")
        config.write_text("".join(f"{name} = {_toml(table)}\n" for name, table in tables.items()), "utf-8")
        async with run_command(["serve", "--config", str(config), *["--split"] * split], port, env) as newt:
            yield newt


@asynccontextmanager
async def run_command(
    words: Sequence[str], port: int, env: Mapping[str, str] = {}
) -> AsyncIterator[NewtProcess]:
    """Run a `newt` command that serves HTTP on this loopback port, and yield once it listens."""
    with tempfile.NamedTemporaryFile(prefix="newt-", suffix=".log") as output:
        log = Path(output.name)
        child = Child(
            [sys.executable, "-P", "-m", "newt_cli", *words], env={**os.environ, **env}, output=output
        )
        try:
            if not await child.reaches(partial(listening, port)):
                raise Unavailable(f"newt did not start: {log.read_text(errors='replace').strip()}")
            yield NewtProcess(f"http://127.0.0.1:{port}", child.pid, log)
        finally:
            await child.stop()


@asynccontextmanager
async def run_postgres() -> AsyncIterator[str]:
    """Run an empty Postgres for the app's own tables, and yield its URL. It is erased at the end."""
    with tempfile.TemporaryDirectory(prefix="newt-app-") as folder:
        async with open_embedded(folder) as url:
            yield url


def _toml(value: object) -> str:
    """Write a value as TOML, which spells everything but tables as JSON does."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
