"""Start, meter and stop process trees. Linux only."""

import os
import signal
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil


class Failure(Exception):
    """The run is void: something did not start, finish, or do all of the work."""


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def healthy(url: str, path: str = "/healthz") -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(url + path, timeout=2) as response:
            return bool(response.status == 200)
    except OSError:
        return False


def tree(root: psutil.Process) -> list[psutil.Process]:
    try:
        return [root, *root.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def cpu_seconds(process: psutil.Process) -> float:
    """All of its threads, plus the children it has reaped."""
    times = process.cpu_times()
    clock = (~process.pid << 3) | 2  # clock_getcpuclockid(3): finer than the 10 ms of /proc
    return time.clock_gettime(clock) + float(times.children_user + times.children_system)


def pss_bytes(roots: Sequence[psutil.Process]) -> int:
    total = 0
    for process in (process for root in roots for process in tree(root)):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


@contextmanager
def started(
    command: Sequence[str | Path],
    log: Path,
    ready: Callable[[], bool],
    stop: signal.Signals = signal.SIGTERM,
    **popen: Any,
) -> Iterator[psutil.Process]:
    """Run a command until the block ends, then end it and everything it started."""
    with log.open("wb") as out:
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=out, stderr=out, start_new_session=True, **popen
        )
    root = psutil.Process(child.pid)
    try:
        deadline = time.monotonic() + 90
        while not ready():
            if child.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"{log.stem} did not start")
            time.sleep(0.05)
        yield root
    finally:
        family = tree(root)
        child.send_signal(stop)
        with suppress(subprocess.TimeoutExpired):
            child.wait(5)
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)  # orphans of a parent that crashed
        child.wait()
