"""A throwaway Postgres on loopback: default settings, so fsync is on."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from bench.yardstick.rig.procs import Failure, free_port, started


def binary(name: str) -> Path:
    if chosen := os.environ.get("YARDSTICK_PG_BIN"):
        return Path(chosen) / name
    if debian := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        return debian[-1].with_name(name)
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().with_name(name)
    raise Failure("Postgres not found: install it, or set YARDSTICK_PG_BIN")


@dataclass(frozen=True)
class Postgres:
    url: str
    process: psutil.Process

    def query(self, sql: str) -> str:
        return subprocess.check_output([binary("psql"), "-XAtc", sql, self.url], text=True).strip()

    def wal_bytes(self) -> int:
        return int(self.query("select pg_current_wal_insert_lsn() - '0/0'"))


@contextmanager
def postgres(logs: Path) -> Iterator[Postgres]:
    port = free_port()
    url = f"postgresql://postgres@127.0.0.1:{port}/postgres"
    with tempfile.TemporaryDirectory(prefix="yardstick-pg-") as data:
        how: dict[str, Any] = {"cwd": data}
        if os.geteuid() == 0:  # Postgres refuses to run as root
            shutil.chown(data, "postgres")
            how |= {"user": "postgres", "group": "postgres", "extra_groups": []}
        init = ["-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"]
        subprocess.run([binary("initdb"), *init], check=True, capture_output=True, **how)
        serve = ["-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", "", "-N", "200"]
        with started(
            [binary("postgres"), *serve],
            logs / "postgres.log",
            ready=lambda: subprocess.call([binary("pg_isready"), "-q", "-d", url]) == 0,
            stop=signal.SIGQUIT,
            **how,
        ) as process:
            yield Postgres(url, process)
