"""`load_skill` reads a skill from the bootstrap or from an MCP server."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from newtcore.builtins.base import Builtin, Scope
from newtcore.codec import excerpt
from newtcore.errors import Invalid
from newtcore.prompt.layers import ToolDefinition
from newtcore.turn.journal import Returned

if TYPE_CHECKING:
    from newtcore.prompt.prefix import Prefix


class LoadSkill(Builtin, frozen=True):
    tool = "load_skill"
    description = "Read the instructions for one kind of task. They last until the turn ends."

    name: str
    file: Annotated[
        str, Meta(description="One of the skill's other files, as its instructions list them.")
    ] = ""

    @classmethod
    def definition(cls, prefix: "Prefix") -> ToolDefinition | None:
        names = [s.name for s in prefix.bootstrap.skills] + [s.name for s in prefix.toolset.skills]
        if not names or not (definition := super().definition(prefix)):
            return None
        definition.schema["properties"]["name"]["enum"] = list(dict.fromkeys(names))
        if not prefix.toolset.skills:  # Only an MCP server's skills have other files.
            del definition.schema["properties"]["file"]
        return definition

    async def run(self, call_id: str, scope: Scope) -> Returned:
        prefix = scope.turn.prefix
        if any(skill.name == self.name for skill in prefix.toolset.skills):
            text = await scope.read_skill(self.name, self.file or None)
        elif not (skill := next((s for s in prefix.bootstrap.skills if s.name == self.name), None)):
            raise Invalid("there is no such skill. The skills are listed in your instructions")
        elif self.file:
            raise Invalid("this skill has no other files")
        else:
            text = skill.content
        loaded = None if self.file else self.name
        return Returned(call_id, "ok", excerpt(text, prefix.options.result_chars), skill=loaded)
