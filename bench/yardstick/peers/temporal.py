"""Pydantic AI on Temporal: a workflow for each turn, an activity for each model or MCP call."""

import os
from collections.abc import Awaitable
from datetime import timedelta

import uvloop
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, PydanticAIWorkflow, TemporalDurability
from pydantic_ai.messages import ModelMessage
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from bench.yardstick.peers import pydantic_agent as shared
from bench.yardstick.peers.server import Event, serve

QUEUE = "assistant"
PATIENCE = timedelta(seconds=120)  # under load, a timeout would repeat work and void the run

agent = shared.build(TemporalDurability(activity_config={"start_to_close_timeout": PATIENCE}))


@activity.defn
async def begin(session: str, text: str) -> tuple[str, int, list[ModelMessage]]:
    prompt, n = await shared.begin(session, text)
    return prompt, n, await shared.load(session, n)


@activity.defn
async def commit(session: str, n: int, messages: str) -> None:
    await shared.commit(session, n, messages)


@workflow.defn(sandboxed=False)
class Turn(PydanticAIWorkflow):
    __pydantic_ai_agents__ = (agent,)

    @workflow.run
    async def run(self, session: str, text: str) -> None:
        prompt, n, history = await workflow.execute_activity(
            begin, args=[session, text], start_to_close_timeout=PATIENCE
        )
        messages = await shared.run(agent, session, prompt, history)
        await workflow.execute_activity(commit, args=[session, n, messages], start_to_close_timeout=PATIENCE)


async def main() -> None:
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], plugins=[PydanticAIPlugin()])
    worker = Worker(
        client,
        task_queue=QUEUE,
        workflows=[Turn],
        activities=[begin, commit],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_concurrent_activities=256,
        debug_mode=True,  # no deadlock detector, which a busy machine trips
    )

    async def accept(session: str, event: Event) -> Awaitable[None]:
        handle = await client.start_workflow(
            Turn.run,
            args=[session, event.text],
            id=f"{session}/{event.id}",
            task_queue=QUEUE,
            task_timeout=PATIENCE,
        )
        return handle.result()

    async with shared.pool, shared.mcp, worker:
        await shared.create_table()
        await serve(accept)


uvloop.run(main())
