"""An Agno agent with sessions in Postgres. Runs are stored when they end: a crash loses the turn."""

from collections.abc import Awaitable

import uvloop
from agno.agent import Agent
from agno.db.postgres import AsyncPostgresDb
from agno.models.openai import OpenAIChat
from agno.run import RunContext
from agno.run.agent import RunErrorEvent
from agno.run.base import RunStatus
from agno.tools.mcp import MCPTools
from sqlalchemy.ext.asyncio import create_async_engine

from bench.yardstick.peers.clients import mcp_client, model_client
from bench.yardstick.peers.provider import DATABASE_URL, POOL_SIZE, STREAM, begin_turn, instructions
from bench.yardstick.peers.server import Event, serve


async def read_file(path: str, run_context: RunContext) -> str:
    """Read one page of the workspace."""
    return str(run_context.dependencies["pages"][path])


async def main() -> None:
    url = DATABASE_URL.replace("postgresql:", "postgresql+asyncpg:")
    engine = create_async_engine(url, pool_size=POOL_SIZE, max_overflow=0, pool_timeout=300)
    async with mcp_client() as client, MCPTools(session=client, timeout_seconds=300) as mcp:
        agent = Agent(
            id="assistant",
            model=OpenAIChat(id="fake", async_client=model_client()),
            db=AsyncPostgresDb(db_engine=engine),
            system_message=instructions(),
            resolve_in_context=False,
            tools=[read_file, mcp],
            add_history_to_context=True,
            num_history_runs=1000,  # the default forgets all but the last 3 turns
            telemetry=False,
        )

        async def turn(session: str, event: Event) -> None:
            prompt, pages = await begin_turn(session, event.text)
            run = agent.arun(prompt, session_id=session, dependencies={"pages": pages}, stream=STREAM)
            if STREAM:
                async for item in run:
                    if isinstance(item, RunErrorEvent):
                        raise RuntimeError(item.content)
            elif (output := await run).status != RunStatus.completed:
                raise RuntimeError(output.content)

        async def accept(session: str, event: Event) -> Awaitable[None]:
            return turn(session, event)

        await serve(accept)


uvloop.run(main())
