"""Prompts omit read_file, glob and grep until the session has a page or a file for them to read."""

from newtapi.context import TurnContext
from newtcore.prompt.history import History
from newtcore.prompt.prefix import Prefix
from newtcore.session.state import SessionState


def has_workspace(context: TurnContext, prefix: Prefix, state: SessionState, history: History) -> bool:
    """Return True if the session needs the page tools.

    Once it has them it keeps them, since each change of tools misses the host's cache.
    """
    if state.has_workspace or context.pages is None or context.pages or prefix.changes_pages:
        return True
    # A fork copies history and files but not the state, so on its first turn look for files in history.
    return state.last_call is None and (
        history.checkpoint is not None or any(b"[file: files/" in block for block in history.blocks)
    )
