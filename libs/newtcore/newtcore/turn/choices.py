"""The application may choose the tools, the model and the time zone for each turn.

The choices are stored in the journal, and applied to the agent's shared prefix. So newt need not store or
cache a prefix for each session, however much the sessions' choices differ.
"""

from datetime import UTC, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from newtcore.codec import Value

if TYPE_CHECKING:
    from newtcore.prompt.prefix import Prefix


class Choices(Value, frozen=True):
    tools: tuple[str, ...] | None = None
    model: str | None = None
    timezone: str | None = None
    # If false, read_file, glob and grep are offered only once a page or file arrives.
    page_tools: bool = True
    compaction_tools: bool = True  # If false, prompts leave out `checkpoint` and `search_history`.
    batch: bool = True  # If false, prompts leave out `batch`.

    @property
    def zone(self) -> tzinfo:
        return ZoneInfo(self.timezone) if self.timezone else UTC

    def utc_offset(self, at: datetime) -> int:
        return int((at.astimezone(self.zone).utcoffset() or timedelta()).total_seconds())

    def applied_to(self, prefix: "Prefix") -> "Prefix":
        """Return the prefix with these choices applied.

        Tools stay in the prefix's order, so that sessions which choose the same tools share the host's cache.
        """
        if self.tools is not None:
            allowed = set(self.tools)
            tools = tuple(tool for tool in prefix.toolset.tools if tool.name in allowed)
            prefix = replace(prefix, toolset=replace(prefix.toolset, tools=tools))
        if self.model is not None:
            prefix = replace(prefix, bootstrap=replace(prefix.bootstrap, model=self.model))
        return prefix
