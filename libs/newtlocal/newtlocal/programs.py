"""Find the Postgres and NATS programs on this machine, or install them from conda-forge."""

import asyncio
import fcntl
import os
import pwd
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from newtcore.errors import Unavailable
from newtlocal.processes import User

OLDEST_POSTGRES = 14

# These packages keep the server off PATH: Debian's, PostgreSQL's own RPMs, Homebrew's and Postgres.app.
_POSTGRES_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)
INSTALLED = ".installed"  # This file marks a folder in the cache as completely installed.


def cache_folder() -> Path:
    # The user that Postgres runs as cannot enter root's home folder.
    if os.geteuid() == 0:
        return Path("/var/cache/newt")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "newt"


def server_user() -> User | None:
    """Choose the user that runs Postgres, which refuses to run as root. Return None if we are not root."""
    if os.geteuid() != 0:
        return None
    try:
        account = pwd.getpwnam("postgres")
    except KeyError:
        account = pwd.getpwnam("nobody")
    return User(account.pw_uid, account.pw_gid)


def _installed(package: str) -> list[Path]:
    return [mark.parent / "bin" for mark in sorted(cache_folder().glob(f"{package}*/{INSTALLED}"))]


def _postgres_folders() -> Iterator[Path]:
    if on_path := shutil.which("postgres"):
        yield Path(on_path).resolve().parent
    for pattern in _POSTGRES_FOLDERS:
        yield from sorted(Path("/").glob(pattern), reverse=True)
    yield from _installed("postgresql")


def _major(folder: Path, user: User | None) -> int:
    """Return the major version of the Postgres in `folder`, or 0 if `user` cannot run one there."""
    try:
        answer = subprocess.run(
            [folder / "postgres", "--version"],
            capture_output=True,
            text=True,
            cwd="/",
            user=user.uid if user else None,
            group=user.gid if user else None,
            extra_groups=[] if user else None,
        )
    except OSError:
        return 0
    version = re.search(r"\(PostgreSQL\) (\d+)", answer.stdout)
    return int(version[1]) if version and (folder / "initdb").exists() else 0


async def find_postgres(user: User | None, major: int | None = None) -> Path:
    """Find or install a Postgres that `user` can run, and return the folder of its programs.

    It is of version `major` if that is given, and otherwise of any version that newt supports.
    """
    for folder in _postgres_folders():
        found = _major(folder, user)
        if found >= OLDEST_POSTGRES and major in (None, found):
            return folder
    if major:
        return await install(f"postgresql-{major}", f"postgresql {major}.*")
    return await install("postgresql", f"postgresql >={OLDEST_POSTGRES}")


def find_nats() -> Path | None:
    # Debian puts it in /usr/sbin, which is not on an ordinary user's PATH.
    folders = [*os.get_exec_path(), "/usr/sbin", *map(str, _installed("nats-server"))]
    found = shutil.which("nats-server", path=os.pathsep.join(folders))
    return Path(found) if found else None


async def install(name: str, spec: str) -> Path:
    """Install a conda-forge package in the cache under `name`, unless it is there. Return its `bin`."""
    prefix = cache_folder() / name
    if not find_spec("rattler"):
        raise Unavailable(
            f"found no {spec} that newt can run. Install it with the system's package manager, or install "
            "newt with its `embedded` extra (newt-runtime[embedded]), which fetches it from conda-forge"
        )
    import rattler

    mask = os.umask(0o022)  # The files must be readable by all, since the server may run as another user.
    try:
        prefix.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / f"{name}.lock").open("w") as lock:
            await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
            if not (prefix / INSTALLED).exists():
                print(f"Installing {spec} from conda-forge into {prefix}", file=sys.stderr, flush=True)
                records = await rattler.solve(
                    ["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect()
                )
                await rattler.install(records, prefix, prefix.parent / "packages", show_progress=False)
                (prefix / INSTALLED).touch()
    except Exception as error:  # rattler's errors share no base class.
        raise Unavailable(f"could not install {spec} from conda-forge: {error}") from None
    finally:
        os.umask(mask)
    return prefix / "bin"
