"""This module finds the part of a prompt that a host refuses, by sending trials: prompts with parts left out.

Hosts word a refusal in endless ways, and some give no reason at all, so newt does not parse the error.
Nothing here does I/O: `find_cause` yields each trial's prompt, and is told whether the host answered it.
"""

from collections.abc import Generator, Sequence
from typing import NamedTuple

from newtcore.prompt.layers import TRIAL_NOTE, Prompt, session_bytes
from newtcore.prompt.messages import user_text
from newtcore.prompt.shortening import without_reasoning
from newtcore.turn.journal import Piece
from newtcore.turn.view import View

_LARGE = 4000  # Every model takes a prompt of this many bytes, so below it only the content can be the cause.


class Cause(NamedTuple):
    piece: Piece  # The host accepts the pieces before this one, and refuses the prompt once it is added.
    proven: bool  # True if the piece is also refused alone. If not, the refusal may have been temporary.
    size: bool  # The prompt may just be too large, so shortening it may be enough.
    refused: Prompt | None = None  # This trial was refused. It is None if only the real call is refused.


def trial(view: View, pieces: Sequence[Piece]) -> Prompt:
    """Return the turn's prompt with only these pieces. The prefix and the app's instructions always stay."""
    prompt = view.prompt_of(frozenset(pieces))
    note = user_text(TRIAL_NOTE)
    scratch = (note, *map(without_reasoning, prompt.scratch))
    if scratch[-1].role != "user":
        scratch += (note,)
    return Prompt(prompt.shared, prompt.system_suffix, prompt.history, scratch)


def find_cause(view: View) -> Generator[Prompt, bool, Cause | None]:
    """Bisect a refused prompt. The caller has checked that the host answers it with all pieces left out.

    It takes two trials if the newest piece is the cause, and about log2(pieces) more otherwise.
    """
    pieces = view.pieces()
    passing = 0  # The host is known to accept this many of the oldest pieces.
    while passing < len(pieces):
        failing = len(pieces)
        count = failing - 1
        while failing - passing > 1:
            if (yield trial(view, pieces[:count])):
                passing = count
            else:
                failing = count
            count = (passing + failing) // 2
        piece = pieces[passing]
        alone, together = trial(view, [piece]), trial(view, pieces[:failing])
        if not (yield alone):
            return Cause(piece, proven=True, size=session_bytes(alone) > _LARGE, refused=alone)
        if not (yield together):
            return Cause(piece, proven=False, size=session_bytes(together) > _LARGE, refused=together)
        passing = failing  # A temporary fault has misled the search, or no trial is refused at all.
    # Only the real call is refused, perhaps for what the model replies. History is not to blame for that.
    if pieces and pieces[-1].in_turn:
        # Trials hold no reminders or reasoning, so they may all fit where the real prompt does not.
        larger = session_bytes(view.prompt()) > max(_LARGE, session_bytes(trial(view, pieces)))
        return Cause(pieces[-1], proven=False, size=larger)
    return None
