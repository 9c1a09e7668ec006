"""`checkpoint` ends a compaction. Its arguments are stored as the summary of the older history."""

from newtcore.builtins.base import Builtin

Items = tuple[str, ...]


class Checkpoint(Builtin, frozen=True, forbid_unknown_fields=True):
    tool = "checkpoint"
    description = "Call only when told that history is being compacted."

    # The compaction's instruction explains these fields. Descriptions here would cost tokens in each prompt
    # that lists the tool.
    memory: Items = ()
    open_threads: Items = ()
    commitments: Items = ()
    decisions: Items = ()
    resolved: Items = ()
    tone: str = ""
