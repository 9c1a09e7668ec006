"""Records what happens in a turn: it tells the turn at once, and the journal with the next write."""

from dataclasses import dataclass

from newt_runner.clock import Clock
from newt_runner.writer import SessionWriter
from newtcore.turn.journal import Entry
from newtcore.turn.machine import Turn


@dataclass(frozen=True)
class Recorder:
    """The parts of the loop share this, and none refers back to the loop.

    A reference cycle would keep a finished turn, with all its pages, in memory until the next collection.
    """

    turn: Turn
    writer: SessionWriter
    clock: Clock

    def record(self, entry: Entry) -> None:
        self.turn.apply(entry)
        self.writer.entry(entry)

    def ms(self) -> int:
        """Return the milliseconds since the turn opened."""
        return self.clock.ms_since(self.turn.opened.at)
