"""`end_turn` ends the turn after the current step. `Turn` handles it, so it has no `run`."""

from newtcore.builtins.base import Builtin


class EndTurn(Builtin, frozen=True):
    tool = "end_turn"
    description = "End your turn. Call it with your last tool calls; if one fails, you continue."
