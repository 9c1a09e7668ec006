"""Prompts omit read_file, glob and grep until the session has a page or a file for them to read."""

from newtapi.context import TurnContext
from newtcore.files.naming import ANY_MARKER, DOCUMENT_MARKER
from newtcore.prompt.history import History
from newtcore.prompt.prefix import Prefix
from newtcore.session.state import SessionState


def has_workspace(context: TurnContext, prefix: Prefix, state: SessionState, history: History) -> bool:
    """Return True if the session needs the page tools.

    Once it has them it keeps them, since each change of tools misses the host's cache.
    """
    if state.has_workspace or context.pages is None or context.pages or prefix.changes_pages:
        return True
    # A fork copies history and files but not the state, and its checkpoint may hide the files' markers.
    if state.last_call is None and history.checkpoint is not None:
        return True
    # Forks and takeovers put files into history without a turn, so the state does not know of them.
    return any(map((DOCUMENT_MARKER if state.has_media else ANY_MARKER).search, history.blocks))
