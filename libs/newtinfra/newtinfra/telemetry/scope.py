"""A `Scope` tells logs and spans which turn the running code works for, and under which span.

A turn's id is also its trace's id, and gives the id of its root span. So every runner that ever holds the
turn adds to one trace, and nothing needs to be stored for that.
"""

from contextvars import ContextVar
from typing import Self

_current: ContextVar["Scope | None"] = ContextVar("scope", default=None)


class Scope:
    """`with scope:` makes the scope current, also for the tasks that start inside the block."""

    __slots__ = ("_open", "_token", "agent", "session", "span", "trace", "turn")

    def __init__(self, agent: str, session: str, turn: str, span: int = 0) -> None:
        self.agent = agent
        self.session = session
        self.turn = turn
        self.trace = int(turn.replace("-", ""), 16)
        self.span = span or self.trace & (1 << 64) - 1  # It is never 0, since it holds the UUID's variant.

    def __enter__(self) -> Self:
        self._open = True
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._open = False
        _current.reset(self._token)


def current_scope() -> Scope | None:
    scope = _current.get()
    # A task may outlive the scope that it began in, as a pooled connection's does. It then serves other
    # sessions, so a closed scope counts as none.
    return scope if scope and scope._open else None
