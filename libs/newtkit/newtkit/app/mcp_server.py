"""Serve an agent's tools over MCP, with the official SDK. Nothing is kept between requests."""

import logging
from typing import Any

import mcp_types as types
from mcp.extensions.skills.server import SkillDefinition, Skills
from mcp.server import Server, apply_extensions
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

from newtkit.app.definition import AgentDefinition
from newtkit.app.resources import PageResources
from newtkit.app.tools import Request, failure


class McpEndpoint:
    def __init__(self, agent: AgentDefinition, *, whole_agent: bool = False) -> None:
        self._agent = agent
        self._name = None if whole_agent else agent.name
        self._server: Server[Any] = Server(
            agent.name,
            instructions=agent.bootstrap.instructions if whole_agent else None,
            get_tool_input_schema=self._schema,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        if whole_agent:
            PageResources(agent.pages, agent.changes).add_to(self._server)
        skills = [
            SkillDefinition(name=s.name, description=s.description, instructions=s.content, files=s.files)
            for s in agent.skills
            if whole_agent or s.files
        ]
        if skills:
            apply_extensions(self._server, [Skills(*skills)])
        logging.getLogger(StreamableHTTPSessionManager.__module__).addFilter(_worth_logging)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The SDK's manager must be running, but a mounted app gets no lifespan event in which to start it. A
        # stateless manager is only a task group, so each request starts its own.
        manager = StreamableHTTPSessionManager(self._server, stateless=True)
        async with manager.run():
            await manager.handle_request(scope, receive, send)

    def _schema(self, name: str) -> dict[str, Any] | None:
        tool = self._agent.tools.get(name)
        return tool.listing.input_schema if tool else None

    async def _list_tools(self, request: Request, _: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool.listing for tool in self._agent.tools.values()])

    async def _call_tool(
        self, request: Request, call: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if tool := self._agent.tools.get(call.name):
            return await tool.call(request, call, self._agent.pages, self._name)
        return failure(f"There is no tool {call.name!r}.")


def _worth_logging(record: logging.LogRecord) -> bool:
    """Filter out the SDK manager's start and end, which would be two log lines for every request."""
    return not str(record.msg).startswith("StreamableHTTP session manager")
