"""Prompts omit read_file, glob and grep until the session has a page or a file for them to read."""

from newtapi.context import TurnContext
from newtcore.prompt.history import History
from newtcore.prompt.prefix import Prefix
from newtcore.session.state import SessionState


def has_workspace(context: TurnContext, prefix: Prefix, state: SessionState, history: History) -> bool:
    """Return True if the session needs those tools. It then keeps them, since a change misses the cache."""
    if state.has_workspace or context.pages is None or context.pages or prefix.changes_pages:
        return True
    # A fork has its source's history and files, but not its state.
    return state.last_call is None and (
        history.checkpoint is not None or any(b"[file: files/" in block for block in history.blocks)
    )
