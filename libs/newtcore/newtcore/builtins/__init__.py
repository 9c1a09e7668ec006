"""newt itself offers these tools. Each module holds one tool's arguments, description and effect."""

import msgspec

from newtcore.builtins.base import Builtin
from newtcore.builtins.batch import Batch
from newtcore.builtins.checkpoint import Checkpoint
from newtcore.builtins.delegate import Delegate
from newtcore.builtins.end_turn import EndTurn
from newtcore.builtins.glob import Glob
from newtcore.builtins.grep import Grep
from newtcore.builtins.load_skill import LoadSkill
from newtcore.builtins.read_file import ReadFile
from newtcore.builtins.remember import Remember
from newtcore.builtins.schedule import Schedule
from newtcore.builtins.search_history import SearchHistory
from newtcore.builtins.unschedule import Unschedule
from newtcore.codec import JsonObject
from newtcore.errors import Invalid

# The model sees the tools in this order.
_ALL: tuple[type[Builtin], ...] = (
    ReadFile,
    Glob,
    Grep,
    EndTurn,
    Remember,
    Batch,
    Checkpoint,
    SearchHistory,
    Schedule,
    Unschedule,
    LoadSkill,
    Delegate,
)
BUILTINS = {kind.tool: kind for kind in _ALL}
PAGE_TOOLS = frozenset(kind.tool for kind in (ReadFile, Glob, Grep))
COMPACTION_TOOLS = frozenset(kind.tool for kind in (Checkpoint, SearchHistory))
OPTIONAL = PAGE_TOOLS | {kind.tool for kind in (Remember, Batch, SearchHistory)}
DURABLE = frozenset(kind.tool for kind in _ALL if kind.durable)


def parse_builtin(name: str, arguments: JsonObject) -> Builtin:
    # Models send null for an argument that they mean to leave out, and sometimes "3" for 3.
    given = {key: value for key, value in arguments.items() if value is not None}
    try:
        return msgspec.convert(given, BUILTINS[name], strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"the arguments of {name} are wrong: {error}") from error
