"""Run a built-in as the runner does, over pages held in memory."""

from types import SimpleNamespace

from newt_runner.context.pages import Pages
from newt_runner.tools.local_calls import LocalCalls
from newtcore.prompt.prefix import Options
from support.turns import NOW, Played


class NoFiles:
    async def listed(self, session_id=None):
        return ()


def scope(pages=(), limit=1000, turn=None):
    turn = turn or Played(options=Options(result_chars=limit)).turn
    clock = SimpleNamespace(now=lambda: NOW)
    return LocalCalls(SimpleNamespace(turn=turn, pages=Pages(None, pages), clock=clock, files=NoFiles()))


async def run(builtin, pages=(), **how):
    return await builtin.run("call", scope(pages, **how))
