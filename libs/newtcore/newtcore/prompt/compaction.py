"""A compaction replaces older history with a summary, the checkpoint, which is requested and checked here."""

from newtapi.context import Bootstrap
from newtcore.builtins.checkpoint import Checkpoint
from newtcore.codec import estimate_tokens
from newtcore.errors import Invalid

_FIELDS = """The arguments of checkpoint:
- memory: facts worth keeping that the workspace does not hold.
- open_threads: matters that are still under way.
- commitments: what you have promised and not yet done. Repeat earlier ones word for word.
- decisions: what was decided, and why.
- resolved: commitments of the last checkpoint that no longer stand, word for word.
- tone: how you and the person talk to each other.
"""


def instruction(bootstrap: Bootstrap, prefix_format: int) -> str:
    fields = _FIELDS if prefix_format > 1 else ""  # In storage format 1 the tool's schema explains them.
    # Ask for well under the token limit, so that a checkpoint that runs long still fits.
    words = min(bootstrap.history_budget // 4, bootstrap.max_output_tokens) * 2 // 5
    return (
        "<compaction>\n"
        "This conversation's history is being compacted. This note is not from the person, and nothing "
        "can be sent to them now. First save, with your tools, anything that belongs in the application "
        "and is not there yet. Then call checkpoint with all that you will need to carry on: only it and "
        "the most recent turns will remain. It replaces the last checkpoint, so carry over what still "
        f"holds. Keep it under {words} words.\n"
        f"{fields}</compaction>"
    )


def checkpoint_text(checkpoint: Checkpoint) -> str:
    sections = {
        "Memory": checkpoint.memory,
        "Open threads": checkpoint.open_threads,
        "Commitments": checkpoint.commitments,
        "Decisions": checkpoint.decisions,
        "Tone": (checkpoint.tone,),
    }
    lines = ["<checkpoint>", "Your own summary of the earlier conversation."]
    for title, items in sections.items():
        if bullets := [f"- {item}" for item in items if item.strip()]:
            lines += [f"{title}:", *bullets]
    return "\n".join([*lines, "</checkpoint>"])


def check_checkpoint(checkpoint: Checkpoint, previous: Checkpoint | None, budget: int) -> None:
    text = checkpoint_text(checkpoint)
    if text == checkpoint_text(Checkpoint()):
        raise Invalid("the checkpoint is empty")
    if (tokens := estimate_tokens(len(text.encode()))) > budget // 4:
        raise Invalid(f"the checkpoint is about {tokens} tokens long, and may be at most {budget // 4}")
    accounted = {"", *map(_plain, checkpoint.commitments), *map(_plain, checkpoint.resolved)}
    if dropped := [
        item for item in (previous.commitments if previous else ()) if _plain(item) not in accounted
    ]:
        raise Invalid(
            "these commitments are missing. List each, word for word, under commitments or resolved:\n- "
            + "\n- ".join(dropped)
        )


def _plain(commitment: str) -> str:
    return " ".join(commitment.casefold().split()).rstrip(".")
