"""A search of history takes and returns these types."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from newtcore.prompt.messages import Message
from newtcore.recall.terms import searchable_text


class Found(NamedTuple):
    """This is one message of history, with its position (`seq`) and its turn."""

    seq: int
    turn: str
    message: Message
    at: datetime | None  # This is when the turn's latest event before it arrived. A staff reply has none.


class Results(NamedTuple):
    hits: list[int]  # These are the positions of the hits, best first.
    entries: dict[int, Found]  # It holds the hits and the messages around them, by position.


class View(NamedTuple):
    """A view picks the text that a reader may search. Each has its own index, so hidden text never counts."""

    name: str
    text: Callable[[Found], str]


WHOLE = View("whole", lambda entry: searchable_text(entry.message))
