"""Pydantic AI on DBOS: a workflow for each turn, a step for each model or MCP call."""

from collections.abc import Awaitable

import uvloop
from dbos import DBOS, SetWorkflowID
from pydantic_ai.durable_exec.dbos import DBOSDurability

from bench.yardstick.peers import pydantic_agent as shared
from bench.yardstick.peers.provider import DATABASE_URL, POOL_SIZE
from bench.yardstick.peers.server import Event, serve

DBOS(
    config={
        "name": "yardstick",
        "system_database_url": DATABASE_URL,
        "sys_db_pool_size": POOL_SIZE,
        "enable_otlp": False,
        "log_level": "WARNING",
    }
)
agent = shared.build(DBOSDurability())
begin = DBOS.step()(shared.begin)
commit = DBOS.step()(shared.commit)


@DBOS.workflow()
async def turn(session: str, text: str) -> None:
    prompt, n = await begin(session, text)
    history = await shared.load(session, n)  # rows that never change, so this need not be a step
    await commit(session, n, await shared.run(agent, session, prompt, history))


async def accept(session: str, event: Event) -> Awaitable[None]:
    with SetWorkflowID(f"{session}/{event.id}"):
        handle = await DBOS.start_workflow_async(turn, session, event.text)
    return handle.get_result()


async def main() -> None:
    async with shared.pool, shared.mcp:
        await shared.create_table()
        DBOS.launch()
        await serve(accept)


uvloop.run(main())
