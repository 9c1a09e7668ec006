"""A turn driven by hand: the test plays the model and the tools."""

from datetime import UTC, datetime
from itertools import count

from msgspec.structs import replace

from newtapi.content import Text, ToolCall
from newtapi.context import Bootstrap
from newtcore.codec import encode, restore
from newtcore.ports.model import ModelReply
from newtcore.ports.tools import Servers, Tool, ToolSet
from newtcore.prompt.history import History
from newtcore.prompt.layers import read_block, text_of
from newtcore.prompt.prefix import Options, build_prefix
from newtcore.session.events import Arrival, Event
from newtcore.session.state import SessionState
from newtcore.turn import ending
from newtcore.turn.actions import Record, RunCalls
from newtcore.turn.journal import Entry, Intended, Opened, Replied, Returned
from newtcore.turn.machine import Turn

NOW = datetime(2027, 1, 1, 9, tzinfo=UTC)
TURN = "0198f2a4-6b1e-7c3d-9a10-5e7d2c8b4f01"
TOOLS = (
    Tool("book", "", {}, "app"),
    Tool("lookup", "", {}, "app", "ephemeral"),
    Tool("pay", "", {}, "app", "outward", idempotent=True),
    Tool("send", "", {}, "app", "outward", idempotent=True),
    Tool("upsert", "", {}, "app", idempotent=True),
)
_IDS = count(1)


def arrival(inbox_id=1, text="Hello", **fields):
    return Arrival(inbox_id, NOW, Event(f"e{inbox_id}", text, **fields))


def call(tool, /, id=None, **arguments):
    return ToolCall(f"call_{next(_IDS):016}" if id is None else id, tool, arguments)


def prefix(tools=TOOLS, options=None, **bootstrap):
    return build_prefix(
        Servers("assistant", "1", ()),
        Bootstrap("1", "Help.", "default", **bootstrap),
        ToolSet("digest", tools),
        options or Options(text_is_delivered=True),
    )


class Played:
    def __init__(self, *arrivals, history=None, state=None, compaction=False, timers=(), **settings):
        arrivals = arrivals or (() if compaction else (arrival(),))
        self.opened = Opened(
            TURN, NOW, b"", arrivals, state or SessionState(), timers=timers, compaction=compaction
        )
        self.turn = Turn("ana", prefix(**settings), history or History(), self.opened)
        self.journal = []
        self.ran = []  # the names in each group of calls

    def apply(self, *entries):
        for entry in entries:
            self.journal.append(entry)
            self.turn.apply(entry)

    def reply(self, *parts, **fields):
        reply = ModelReply(tuple(Text(part) if isinstance(part, str) else part for part in parts), **fields)
        self.apply(Replied(self.turn.planner.with_unique_ids(reply, len(self.turn.steps))))

    def advance(self, steer_waiting=False):
        """The next action that needs the outside."""
        while isinstance(action := self.turn.next(steer_waiting), Record):
            self.apply(*action.entries)
        return action

    def step(self, *parts, results=None, steer_waiting=False, **fields):
        """Reply, and run the calls. `results` gives some tools' `Returned` fields."""
        self.reply(*parts, **fields)
        while isinstance(action := self.advance(steer_waiting), RunCalls):
            self.ran.append([each.asked.name for each in action.calls])
            if effects := tuple(each.id for each in action.calls if each.retention != "ephemeral"):
                self.apply(Intended(effects))
            for each in action.calls:
                self.apply(
                    replace(Returned(each.id, "ok", "done"), **(results or {}).get(each.asked.name, {}))
                )
        return action

    @property
    def calls(self):
        return list(self.turn.steps[-1].calls.values())

    @property
    def told(self):
        """What the last step's calls returned."""
        return [each.result.content for each in self.calls]

    @property
    def last_text(self):
        return text_of(self.turn.prompt().scratch[-1])

    def recovered(self):
        turn = Turn("ana", self.turn.prefix, self.turn.history, restore(encode(self.opened), Opened))
        for entry in restore(encode(self.journal), list[Entry]):
            turn.apply(entry)
        return turn

    def end(self, failure=None):
        self.apply(*ending.missing_results(self.turn))
        return ending.conclude(self.turn, failure, NOW, webhook=True)

    def kept(self, failure=None):
        return [part for message in read_block(self.end(failure).commit.block) for part in message.parts]
