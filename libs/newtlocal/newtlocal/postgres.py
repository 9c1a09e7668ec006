"""Run an embedded Postgres: a real server that newt starts and stops, with its files in one folder.

    FOLDER/lock          locked by the newt that uses the folder; names its socket folder
    FOLDER/postgres/     the data; locked by every process of the server, which inherit the descriptor
    FOLDER/postgres.log

The server has no TCP port, only a socket in a private temporary folder.

Postgres refuses to run as root, and the user it runs as instead may not be able to enter FOLDER's parents. So
Postgres reaches its data through an open descriptor, `/proc/self/fd/N`, and no permission has to change.
"""

import asyncio
import fcntl
import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Self

from newtcore.errors import Unavailable
from newtinfra.settings import SettingsError
from newtlocal.processes import Child, User, kept_running
from newtlocal.programs import OLDEST_POSTGRES, find_postgres, server_user

_FAST_SHUTDOWN = signal.SIGINT
_SOCKETS = "newt-postgres-"
_LEFTOVER_SECONDS = 30
_OPTIONS = {
    "listen_addresses": "",
    "port": "5432",
    # An error's detail and statement would put users' text in the log.
    "log_error_verbosity": "terse",
    "log_min_error_statement": "panic",
    "log_checkpoints": "off",
    # These are Postgres's usual sizes. `initdb` would scale them down with the log's segments.
    "min_wal_size": "80MB",
    "max_wal_size": "1GB",
}


class EmbeddedPostgres:
    """A `with` block locks the folder. Inside it, the server can start and stop, and keeps one URL."""

    def __init__(self, folder: str | Path, options: Mapping[str, str] = {}) -> None:
        self._folder = Path(folder).expanduser().absolute()
        self._data = self._folder / "postgres"
        self._log = self._folder / "postgres.log"
        self._options = {**_OPTIONS, **options}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            try:
                self._lock_folder(stack)
            except OSError as error:
                raise self._refusal(f"cannot be used: {error.strerror}") from None
            self._held = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._held.close()

    def url(self, database: str = "postgres") -> str:
        return _url(self._sockets, self._options["port"], database)

    async def start(self) -> Child:
        """Start the server, and return once it accepts connections, however long its recovery takes."""
        binaries = await self._binaries()
        if not self._data.exists():
            await self._create(binaries)
        options = self._options | {"unix_socket_directories": self._sockets}
        flags = [f"--{name}={value}" for name, value in options.items()]
        with _opened(self._data) as data:
            await self._wait_for_last_server(data)
            server = self._run(binaries / "postgres", data, self._data, *flags)

        async def ready() -> bool:
            lines = self._pid_file()
            return lines[:1] == [str(server.pid)] and lines[-1].strip() == "ready"

        async with server.stopped_on_error(_FAST_SHUTDOWN):
            if not await server.reaches(ready):
                raise self._failure("start")
        return server

    def _lock_folder(self, stack: ExitStack) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = stack.enter_context((self._folder / "lock").open("a+"))
        if not _locked(lock.fileno()):
            raise self._refusal("is in use by another newt. Stop that one, or name another folder")
        self._user = server_user()
        if self._data.exists():
            if not (self._data / "PG_VERSION").exists():
                raise self._refusal("has a postgres/ that holds no database. Name another folder")
            if self._user and (owner := self._data.stat()).st_uid != 0:
                self._user = User(owner.st_uid, owner.st_gid)
        lock.seek(0)
        if _SOCKETS in (left_by_a_killed_newt := lock.read()):
            with suppress(OSError):
                Path(left_by_a_killed_newt).rmdir()
        # TMPDIR will not do, because a socket's path must be short and the server's user must reach it.
        self._sockets = stack.enter_context(tempfile.TemporaryDirectory(prefix=_SOCKETS, dir="/tmp"))
        self._give_to_server_user(Path(self._sockets))
        lock.truncate(0)
        print(self._sockets, end="", file=lock, flush=True)

    async def _binaries(self) -> Path:
        if not self._data.exists():
            return await find_postgres(self._user)
        version = (self._data / "PG_VERSION").read_text().strip()
        if not version.isdecimal() or int(version) < OLDEST_POSTGRES:
            raise self._refusal(f"holds data of Postgres {version}; newt needs {OLDEST_POSTGRES} or later")
        try:
            return await find_postgres(self._user, int(version))
        except Unavailable as error:
            raise Unavailable(f"{self._folder} holds data of Postgres {version}: {error}") from None

    async def _create(self, binaries: Path) -> None:
        # The data gets a temporary name at first, so that an interrupted start leaves nothing broken.
        for abandoned in self._folder.glob("initdb-*.tmp"):
            shutil.rmtree(abandoned, ignore_errors=True)
        draft = Path(tempfile.mkdtemp(".tmp", "initdb-", self._folder))
        self._give_to_server_user(draft)
        flags = [
            "--username=newt",
            "--encoding=UTF8",
            "--no-locale",
            "--auth-local=trust",
            "--auth-host=reject",
            "--wal-segsize=2",  # Segments are small, since commits wait while a new one is zeroed.
        ]
        if self._options.get("fsync") == "off":
            flags.append("--no-sync")
        with _opened(draft) as data:
            initdb = self._run(binaries / "initdb", data, draft, *flags)
        async with initdb.stopped_on_error():
            if await initdb.wait():
                raise self._failure("create its data")
        draft.rename(self._data)
        with _opened(self._folder) as folder:
            os.fsync(folder)

    async def _wait_for_last_server(self, data: int) -> None:
        """Wait for the last server's processes, which take a moment to exit after a crash, and clean up."""
        deadline = time.monotonic() + _LEFTOVER_SECONDS
        while not _locked(data):
            if time.monotonic() > deadline:
                raise Unavailable(f"a Postgres still runs on {self._data}. Stop it: see postmaster.pid there")
            await asyncio.sleep(0.05)
        # Remove the old process id, which Postgres would trust although it may be another process's by now.
        if any(_SOCKETS in line for line in self._pid_file()):
            (self._data / "postmaster.pid").unlink()
        Path(self._sockets, f".s.PGSQL.{self._options['port']}.lock").unlink(missing_ok=True)
        # The data has another owner if root has restored it from a copy.
        if self._user and self._data.stat().st_uid != self._user.uid:
            self._give_to_server_user(*self._data.rglob("*"), self._data)

    def _run(self, program: Path, data: int, path: Path, *flags: str) -> Child:
        reachable = f"/proc/self/fd/{data}" if self._user and sys.platform == "linux" else path
        with self._log.open("wb") as output:
            return Child(
                [program, "-D", reachable, *flags],
                env={"PATH": os.defpath, "LC_ALL": "C"},
                cwd="/",
                output=output,
                pass_fds=[data],
                user=self._user,
                orphaned=_FAST_SHUTDOWN,
            )

    def _give_to_server_user(self, *paths: Path) -> None:
        if self._user:
            for path in paths:
                os.lchown(path, *self._user)

    def _pid_file(self) -> list[str]:
        try:
            return (self._data / "postmaster.pid").read_text().splitlines()
        except FileNotFoundError:
            return []

    def _refusal(self, reason: str) -> SettingsError:
        return SettingsError(f"database.embedded: {self._folder} {reason}")

    def _failure(self, verb: str) -> Unavailable:
        ending = " ".join(self._log.read_text(errors="replace").splitlines()[-5:])
        return Unavailable(f"embedded Postgres could not {verb} in {self._folder}: {ending}")


@asynccontextmanager
async def open_embedded(folder: str | Path) -> AsyncIterator[str]:
    """Run Postgres on `folder` and yield its URL. If the server dies, start it again."""
    with EmbeddedPostgres(folder) as postgres:
        async with kept_running("Postgres", postgres.start, _FAST_SHUTDOWN):
            yield postgres.url()


def running_url(folder: str | Path) -> str | None:
    """Return the URL of the server that another process runs on `folder`, if any. This takes no lock."""
    try:
        sockets, port = Path(folder, "lock").read_text(), _OPTIONS["port"]
    except OSError:
        return None
    return _url(sockets, port) if _SOCKETS in sockets and Path(sockets, f".s.PGSQL.{port}").exists() else None


def _url(sockets: str, port: str, database: str = "postgres") -> str:
    return f"postgresql://newt@/{database}?host={sockets}&port={port}"


def _locked(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
