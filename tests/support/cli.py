"""Running `newt` as a user would."""

import asyncio
import json
import os
from typing import NamedTuple

from support.newt import NEWT


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def objects(self):
        return [json.loads(line) for line in self.out.splitlines()]


def users_environment(**more):
    """Without this machine's keys, and without what makes Rich take a pipe for a terminal."""
    kept = {name: os.environ[name] for name in ("PATH", "HOME", "XDG_CACHE_HOME") if name in os.environ}
    return kept | {"PYTHONUTF8": "1"} | more


async def run(*words, cwd=None, env=None, stdin=b""):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *words, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe
    )
    try:
        out, err = await process.communicate(stdin)
    finally:
        if process.returncode is None:
            process.kill()
    return Ran(process.returncode, out.decode(), err.decode())


async def newt(*words, cwd, stdin=b"", **env):
    ran = await run(NEWT, *words, cwd=cwd, env=users_environment(**env), stdin=stdin)
    assert "Traceback" not in ran.err, ran.err
    return ran
