"""These are the settings of a load test, and the tool names that the fake model and the mock app share."""

from typing import NamedTuple

LOOKUP, SAVE, SEND = "mock_lookup", "mock_save", "send_message"


def page_path(number: int) -> str:
    return f"pages/{number}.md"


class ModelPace(NamedTuple):
    """These settings say how fast the fake model answers, and at what length."""

    seconds: float = 0  # Each model call takes this long.
    tokens: int = 60  # Each call streams this many tokens of text, one in each chunk.
    calls: int = 4  # Each turn has this many model calls.


class MockPages(NamedTuple):
    """These settings describe the mock app: its pages, its instructions and how long its tools take."""

    pages: int = 8
    page_bytes: int = 2000
    instruction_bytes: int = 8000
    tool_seconds: float = 0
    model: str = "default"


class Load(NamedTuple):
    sessions: int = 20  # All sessions run at the same time.
    turns: int = 5  # Each session runs this many turns, one after another.
    feeds: int = 0  # This many idle feeds stay open, in addition to the one that each session has.
    timeout: float = 300  # The whole run may take this many seconds.
