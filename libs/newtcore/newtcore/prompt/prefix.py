"""A prefix holds everything that an agent's turns share at one version. It is stored once, by its digest."""

import hashlib
import zlib
from collections.abc import Container
from functools import cached_property

from msgspec.structs import replace

from newtapi.content import Approver
from newtapi.context import RESERVED_TOOLS, Bootstrap
from newtcore import builtins
from newtcore.builtins.read_file import ReadFile
from newtcore.codec import Value, encode
from newtcore.errors import Invalid
from newtcore.ports.tools import Servers, Tool, ToolSet
from newtcore.prompt.layers import Shared, ToolDefinition
from newtcore.storage import FORMAT


class Options(Value, frozen=True, omit_defaults=False):
    """A turn's decisions depend on these settings. A recovered turn keeps the ones that it began with."""

    text_is_delivered: bool = False  # The live feed or a webhook delivers the model's text.
    timers: bool = False
    approvals: Approver = "model"
    result_chars: int = 50_000
    pseudonym_key: bytes = b""  # It is empty in a prefix that version 0.1.0 stored.
    delegates: tuple[str, ...] = ()
    builtin_tools: tuple[str, ...] | None = None  # Of the optional built-ins, only these are offered.


class Prefix(Value, frozen=True, dict=True, weakref=True, omit_defaults=False):
    servers: Servers
    bootstrap: Bootstrap
    toolset: ToolSet
    builtins: tuple[ToolDefinition, ...]  # They are stored, so that an upgrade changes no open turn's prompt.
    options: Options
    format: int = FORMAT

    @property
    def agent(self) -> str:
        return self.servers.agent

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(encode(self)).digest()

    @cached_property
    def tools(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in self.toolset.tools}

    @cached_property
    def builtin_names(self) -> frozenset[str]:
        return frozenset(tool.name for tool in self.builtins)

    @cached_property
    def has_outward_tools(self) -> bool:
        return any(tool.retention == "outward" for tool in self.toolset.tools)

    @cached_property
    def has_reply_tool(self) -> bool:
        return any(tool.reply for tool in self.toolset.tools)

    @cached_property
    def tool_names(self) -> frozenset[str]:
        return self.builtin_names.union(self.tools)

    @cached_property
    def definitions(self) -> tuple[ToolDefinition, ...]:
        served = (ToolDefinition(tool.name, tool.description, tool.schema) for tool in self.toolset.tools)
        return (*self.builtins, *served)

    @cached_property
    def shared(self) -> bytes:
        return encode(Shared(self.bootstrap.instructions, self.definitions))

    @cached_property
    def without_page_tools(self) -> "Prefix":
        return self._without(builtins.PAGE_TOOLS)

    @cached_property
    def for_media(self) -> "Prefix":
        """Return the prefix for a session that has only photos or recordings to read.

        It lacks `glob` and `grep`, and describes `read_file` in fewer words, to save tokens.
        """
        short, rest = ReadFile.for_media, self.without_page_tools
        return replace(rest, builtins=(short, *rest.builtins)) if short.name in self.builtin_names else rest

    @cached_property
    def without_compaction_tools(self) -> "Prefix":
        return self._without(builtins.COMPACTION_TOOLS)

    @cached_property
    def without_batch(self) -> "Prefix":
        return self._without(frozenset({"batch"}))

    @cached_property
    def names_batch(self) -> bool:
        """Return True if the agent's settings, instructions, skills or tool descriptions mention `batch`."""
        texts = [self.bootstrap.instructions, *(skill.content for skill in self.bootstrap.skills)]
        texts += [tool.description for tool in self.toolset.tools]
        return any("batch" in text for text in (*texts, *(self.options.builtin_tools or ())))

    def _without(self, names: frozenset[str]) -> "Prefix":
        return replace(self, builtins=tuple(tool for tool in self.builtins if tool.name not in names))

    def without_tools_of(self, servers: Container[str]) -> "Prefix":
        kept = tuple(tool for tool in self.toolset.tools if tool.server not in servers)
        return replace(self, toolset=replace(self.toolset, tools=kept))

    @cached_property
    def changes_pages(self) -> bool:
        return any(tool.invalidates for tool in self.toolset.tools)

    @cached_property
    def skills_index(self) -> str:
        lines = [f"- {skill.name}: {skill.description}\n" for skill in self.bootstrap.skills]
        lines += [f"- {skill.name}: {skill.description}\n" for skill in self.toolset.skills]
        if not lines:
            return ""
        lead = "Load a skill with load_skill before doing what it covers."
        return f"\n\n<skills>\n{lead}\n{''.join(lines)}</skills>"

    @cached_property
    def checksums(self) -> tuple[int, int, int]:
        """Return the checksums of the instructions, the tools and the skills index."""
        return (
            zlib.crc32(self.bootstrap.instructions.encode()),
            zlib.crc32(encode(self.definitions)),
            zlib.crc32(self.skills_index.encode()),
        )

    def system_suffix(self, pinned: str) -> str:
        return (f"\n\n<pinned>\n{pinned}\n</pinned>" if pinned else "") + self.skills_index


def build_prefix(servers: Servers, bootstrap: Bootstrap, toolset: ToolSet, options: Options) -> Prefix:
    """Combine the bootstrap, the servers' tools and the built-ins. Raises `Invalid` if two share a name.

    If the clashing tool belongs to an optional server, it is left out and nothing is raised.
    """
    bare = Prefix(servers, bootstrap, toolset, (), options)
    offered = tuple(filter(None, (kind.definition(bare) for kind in builtins.BUILTINS.values())))
    if options.builtin_tools is not None:
        unwanted = builtins.OPTIONAL.difference(options.builtin_tools)
        offered = tuple(tool for tool in offered if tool.name not in unwanted)
    reserved = RESERVED_TOOLS.union(tool.name for tool in offered)
    by_name = {tool.name: tool for tool in toolset.tools if not tool.optional}
    for tool in toolset.tools:
        if tool.name not in reserved:
            by_name.setdefault(tool.name, tool)
        elif not tool.optional:
            raise Invalid(
                f"two tools share the name `{tool.name}`: a built-in, and one of `{tool.server}`. "
                "Give that server a `prefix`, or leave the tool out of its `tools`"
            )
    own = [skill.name for skill in bootstrap.skills]
    for skill in toolset.skills:
        if skill.name in own:
            raise Invalid(
                f"two skills share the name `{skill.name}`: the bootstrap's, and `{skill.server}`'s"
            )
    kept = tuple(tool for tool in toolset.tools if by_name.get(tool.name) is tool)
    return Prefix(servers, bootstrap, replace(toolset, tools=kept), offered, options)


def clashes(listed: ToolSet, prefix: Prefix) -> list[str]:
    """Describe each of the listed tools that `build_prefix` has left out."""
    return [
        f"the tool {tool.name[:100]!r} of the optional server `{tool.server}` is left out: its name is taken"
        for tool in listed.tools
        if (kept := prefix.tools.get(tool.name)) is None or kept.server != tool.server
    ]


def blank_prefix(agent: str) -> Prefix:
    """Return an empty prefix, for a turn that must end before the application has answered."""
    return Prefix(Servers(agent, "", ()), Bootstrap("", "", ""), ToolSet(""), (), Options())
