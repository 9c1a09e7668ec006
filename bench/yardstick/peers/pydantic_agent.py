"""The Pydantic AI agent that `dbos` and `temporal` make durable, and its history table.

Pages stay in process memory and history is append-only, so neither is copied more than it must be.
"""

from psycopg_pool import AsyncConnectionPool
from pydantic_ai import Agent, RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from bench.yardstick.peers.clients import mcp_client, model_client
from bench.yardstick.peers.provider import DATABASE_URL, STREAM, begin_turn, instructions

mcp = MCPToolset(mcp_client(), id="app")
pool = AsyncConnectionPool(DATABASE_URL, min_size=8, kwargs={"autocommit": True}, timeout=300, open=False)
workspaces: dict[str, dict[str, str]] = {}


async def read_file(context: RunContext[str], path: str) -> str:
    """Read one page of the workspace."""
    return workspaces[context.deps][path]


def build(durability: AbstractCapability[str]) -> Agent[str, str]:
    return Agent(
        OpenAIChatModel("fake", provider=OpenAIProvider(openai_client=model_client())),
        name="assistant",
        deps_type=str,
        system_prompt=instructions(),  # `instructions=` would be stored again with every request
        tools=[Tool(read_file, metadata={"temporal": False})],  # no I/O, so not an activity
        toolsets=[mcp],
        capabilities=[durability],
    )


async def run(agent: Agent[str, str], session: str, prompt: str, history: list[ModelMessage]) -> str:
    """One turn's new messages, as JSON.

    Only model requests are streamed: an `event_stream_handler` adds a durable step per tool event.
    """
    async with agent.iter(prompt, deps=session, message_history=history) as turn:
        async for node in turn:
            if STREAM and Agent.is_model_request_node(node):
                async with node.stream(turn.ctx) as events:
                    async for _ in events:
                        pass
    return turn.new_messages_json().decode()


async def create_table() -> None:
    async with pool.connection() as connection:
        await connection.execute(
            "create table turns (session text, n int, messages text, primary key (session, n))"
        )


async def begin(session: str, text: str) -> tuple[str, int]:
    """The prompt, and the number of turns before this one."""
    prompt, workspaces[session] = await begin_turn(session, text)
    async with pool.connection() as connection:
        rows = await connection.execute("select count(*) from turns where session = %s", [session])
        return prompt, (await rows.fetchall())[0][0]


async def load(session: str, before: int) -> list[ModelMessage]:
    async with pool.connection() as connection:
        query = "select messages from turns where session = %s and n < %s order by n"
        rows = await (await connection.execute(query, [session, before])).fetchall()
    return [message for (turn,) in rows for message in ModelMessagesTypeAdapter.validate_json(turn)]


async def commit(session: str, n: int, messages: str) -> None:
    async with pool.connection() as connection:
        query = "insert into turns values (%s, %s, %s) on conflict do nothing"
        await connection.execute(query, [session, n, messages])
    workspaces.pop(session, None)
