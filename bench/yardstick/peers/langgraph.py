"""LangChain's `create_agent` on LangGraph, checkpointed to Postgres in the default mode."""

from collections.abc import Awaitable
from dataclasses import dataclass

import uvloop
from langchain.agents import create_agent
from langchain.mcp import MCPAdapter
from langchain.tools import ToolRuntime, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from openai import DefaultAioHttpClient
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from bench.yardstick.peers.clients import mcp_client
from bench.yardstick.peers.provider import (
    DATABASE_URL,
    MODEL_URL,
    POOL_SIZE,
    STREAM,
    begin_turn,
    instructions,
)
from bench.yardstick.peers.server import Event, serve


@dataclass
class Workspace:
    pages: dict[str, str]


@tool
async def read_file(path: str, runtime: ToolRuntime[Workspace]) -> str:
    """Read one page of the workspace."""
    return runtime.context.pages[path]


async def main() -> None:
    model = ChatOpenAI(
        model="fake",
        base_url=MODEL_URL,
        api_key="fake",
        http_async_client=DefaultAioHttpClient(),
        streaming=STREAM,
        stream_usage=True,
    )
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with (
        AsyncConnectionPool(DATABASE_URL, min_size=POOL_SIZE, kwargs=options, timeout=300) as pool,
        MCPAdapter(mcp_client()) as mcp,
    ):
        saver = AsyncPostgresSaver(pool)
        await saver.setup()
        agent = create_agent(
            model,
            [read_file, *await mcp.list_tools()],
            system_prompt=instructions(),
            context_schema=Workspace,
            checkpointer=saver,
        )

        async def turn(session: str, event: Event) -> None:
            prompt, pages = await begin_turn(session, event.text)
            await agent.ainvoke(
                {"messages": [{"role": "user", "content": prompt}]},
                {"configurable": {"thread_id": session}},
                context=Workspace(pages),
            )

        async def accept(session: str, event: Event) -> Awaitable[None]:
            return turn(session, event)

        await serve(accept)


uvloop.run(main())
