"""What the application has chosen for one turn: its tools, its model and its time zone.

The journal holds the choices beside the digest of the agent's one prefix. So no prefix is stored or cached
for a customer, however many customers differ.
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
    page_tools: bool = True  # If false, prompts leave them out until a page or a file comes into the turn.
    compaction_tools: bool = True  # If false, prompts leave out `checkpoint` and `search_history`.

    @property
    def zone(self) -> tzinfo:
        return ZoneInfo(self.timezone) if self.timezone else UTC

    def utc_offset(self, at: datetime) -> int:
        return int((at.astimezone(self.zone).utcoffset() or timedelta()).total_seconds())

    def applied_to(self, prefix: "Prefix") -> "Prefix":
        """The tools keep their order, so that customers with equal lists share the provider's cache."""
        if self.tools is not None:
            allowed = set(self.tools)
            tools = tuple(tool for tool in prefix.toolset.tools if tool.name in allowed)
            prefix = replace(prefix, toolset=replace(prefix.toolset, tools=tools))
        if self.model is not None:
            prefix = replace(prefix, bootstrap=replace(prefix.bootstrap, model=self.model))
        return prefix
