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
    # `at` is the time of this message's origin, or else of the last origin before it in the turn, if any.
    at: datetime | None


class Results(NamedTuple):
    hits: list[int]  # These are the positions of the hits, best first.
    entries: dict[int, Found]  # It holds the hits and the messages around them, by position.


class SearchView(NamedTuple):
    """A view picks the text that a reader may search.

    Each view has its own index, so that text which is hidden from the reader cannot affect the results.
    """

    name: str
    text: Callable[[Found], str]


WHOLE = SearchView("whole", lambda entry: searchable_text(entry.message))
