"""One Restate server on loopback. Its durability is the default: the log is fsynced."""

import fcntl
import os
import socket
import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from bench.yardstick.rig import node
from bench.yardstick.rig.procs import Failure, free_port, healthy, started
from bench.yardstick.rig.venvs import venv_python

SIOCSIFFLAGS, IFF_UP = 0x8914, 1

CONFIG = """\
base-dir = "restate-data"
listen-mode = "tcp"
bind-ip = "127.0.0.1"
advertised-host = "127.0.0.1"
bind-port = {fabric}
disable-telemetry = true
log-filter = "warn"

# Less work for one small node. None of it changes what is stored, or when.
default-num-partitions = 1
disable-prometheus = true
rocksdb-perf-level = "disable"
worker.storage.rocksdb-disable-statistics = true
log-server.rocksdb-disable-statistics = true

[admin]
bind-address = "127.0.0.1:{admin}"
disable-web-ui = true

[ingress]
bind-address = "127.0.0.1:{ingress}"
"""


def binary() -> Path:
    return node.modules("restate-server") / "@restatedev/restate-server-linux-x64/bin/restate-server"


def version() -> str:
    return subprocess.check_output([binary(), "--version"], text=True).split()[1]


@contextmanager
def offline() -> Iterator[None]:
    """Only loopback exists inside the block: no setting stops the server's check for a new release."""
    if sys.version_info < (3, 12):
        raise Failure("this system needs Python 3.12 or later, for os.unshare")
    binary()  # install while there is a network
    venv_python("restate")
    with Path("/proc/thread-self/ns/net").open("rb") as outside:
        try:
            os.unshare(os.CLONE_NEWNET)
        except PermissionError as error:
            raise Failure("a network namespace was refused: this system needs root") from error
        try:
            with socket.socket() as control:
                fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
            yield
        finally:
            os.setns(outside, os.CLONE_NEWNET)


@contextmanager
def restate(scratch: Path) -> Iterator[tuple[dict[str, str], psutil.Process]]:
    """Yields the server's addresses, as the peer's environment."""
    ports, config = {name: free_port() for name in ("fabric", "admin", "ingress")}, scratch / "restate.toml"
    config.write_text(CONFIG.format(**ports))
    admin, ingress = (f"http://127.0.0.1:{ports[name]}" for name in ("admin", "ingress"))
    with started(
        [binary(), "--no-logo", "--config-file", config],
        scratch / "restate.log",
        ready=lambda: healthy(admin, "/health") and healthy(ingress, "/restate/health"),
        cwd=scratch,
        env={"HOME": str(scratch), "DO_NOT_TRACK": "1"},
    ) as process:
        yield {"ADMIN_URL": admin, "INGRESS_URL": ingress}, process
