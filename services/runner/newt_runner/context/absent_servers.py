"""While an MCP server is down, a note tells the model. Its tools stay listed, to keep the prompt cached."""

from msgspec.structs import replace

from newtapi.context import TurnContext
from newtcore.ports.tools import Servers, ToolSet
from newtcore.prompt.prefix import Prefix

_TOOLS_NAMED = 30


def absent_servers(toolset: ToolSet) -> set[str]:
    return {server.name for server in toolset.servers if server.state != "up"}


def with_last_known(toolset: ToolSet, servers: Servers, last: Prefix | None) -> ToolSet:
    """Add the tools and skills that a server had before it went down, unless its settings have changed."""
    if last is None or not (absent := absent_servers(toolset)):
        return toolset
    absent -= {entry.name for entry in servers.listed if entry not in last.servers.listed}
    taken = {tool.name for tool in toolset.tools if not tool.optional}
    tools = [tool for tool in last.toolset.tools if tool.server in absent and tool.name not in taken]
    skills = [skill for skill in last.toolset.skills if skill.server in absent]
    order = [server.name for server in toolset.servers]
    return replace(
        toolset,
        tools=tuple(sorted((*toolset.tools, *tools), key=lambda tool: order.index(tool.server))),
        skills=tuple(sorted((*toolset.skills, *skills), key=lambda skill: skill.name)),
    )


def with_outages_told(context: TurnContext, toolset: ToolSet) -> TurnContext:
    lines = []
    for server in toolset.servers:
        if server.state == "down":
            names = [tool.name for tool in toolset.tools if tool.server == server.name]
            if context.tools is not None and not (names := [name for name in names if name in context.tools]):
                continue
            named = f" ({', '.join(names)})" if 0 < len(names) <= _TOOLS_NAMED else ""
            lines.append(f"The server `{server.name}` is down, so its tools{named} are unavailable for now.")
    if not lines:
        return context
    return replace(context, instructions="\n".join(filter(None, [context.instructions, *lines])))
