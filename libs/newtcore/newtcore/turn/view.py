"""`View` builds a turn's prompt, without whatever does not fit the model or is refused by its host."""

from collections.abc import Sequence, Set

from msgspec.structs import replace

from newtapi.files import File
from newtcore.codec import encode
from newtcore.files.naming import is_media
from newtcore.prompt.history import History, Shown, checksum
from newtcore.prompt.layers import Prompt
from newtcore.prompt.markers import left_out
from newtcore.prompt.messages import Message, user_text
from newtcore.prompt.passes import SMALLEST_PASS, Pass, next_pass
from newtcore.prompt.prefix import Prefix
from newtcore.prompt.shortening import shortened, shorter, without_reasoning
from newtcore.session.state import Passes
from newtcore.turn import notes
from newtcore.turn.files import TurnFiles
from newtcore.turn.journal import FileRead, LeftOut, Narrowed, Opened, Piece, Shortened


class View:
    def __init__(self, prefix: Prefix, history: History, opened: Opened) -> None:
        self.history = history
        self.withheld_for_good = opened.state.withheld
        self.older_left_out = 0  # It counts the times that a piece older than this turn was left out.
        self.files = TurnFiles()
        self.has_media = opened.state.has_media
        # A session with files needs the page tools once it may be compacted: a compaction may drop the lines
        # that name the files, and then only `glob` finds them.
        self._may_compact = opened.choices.compaction_tools
        self.lists_page_tools = opened.choices.page_tools or (self.has_media and self._may_compact)
        prefix = prefix if opened.choices.batch else prefix.without_batch
        self._prefix = prefix if opened.choices.compaction_tools else prefix.without_compaction_tools
        self._suffix = prefix.system_suffix(opened.pinned)
        self._compaction = opened.compaction
        self._passes = opened.state.passes if opened.compaction else None
        self._shortening: Shortened | None = None
        self._context = opened.context
        self._scratch: list[tuple[Message, Piece | None]] = []
        if self.withheld_for_good:
            self._withhold(self.withheld_for_good)

    @property
    def prefix(self) -> Prefix:
        """Return the prefix as the model sees it. A built-in can be called even while it is not listed."""
        if self.lists_page_tools:
            return self._prefix
        return self._prefix.for_media if self.has_media else self._prefix.without_page_tools

    def list_page_tools(self) -> None:
        if not self.lists_page_tools:
            self.lists_page_tools = True
            self._drop_reasoning()  # A host may refuse reasoning that was made under other tools.

    def add(self, message: Message, piece: Piece | None = None) -> None:
        """Append a message to scratch. One without a `piece` is newt's own, and is never left out."""
        self._scratch.append((message, piece))

    def add_files(self, files: Sequence[File]) -> None:
        self._scratch += self.files.take(files)
        if any(self._may_compact or not is_media(file) for file in files):
            self.list_page_tools()
        elif files and not (self.has_media or self.lists_page_tools):
            self.has_media = True
            self._drop_reasoning()

    def show_file(self, read: FileRead) -> None:
        message, piece = self.files.read(read)
        self._replace(piece, (message, piece))
        if read.text:  # The file is a document, even if it was declared as media.
            self.list_page_tools()

    def _replace(self, piece: Piece, by: tuple[Message, Piece | None]) -> None:
        self._scratch = [by if entry[1] == piece else entry for entry in self._scratch]

    def prompt(self) -> Prompt:
        # Cut only scratch. The checkpoint will replace the history that is shown, so whatever was cut from
        # that would be lost.
        if self._compaction:
            whole = self._whole()
            return replace(shortened(self._whole(()), False, self._shortening), history=whole.history)
        return shortened(self._whole(), self.history.checkpoint is not None, self._shortening)

    @property
    def current_pass(self) -> Pass | None:
        return next_pass(self.history, self._passes) if self._passes else None

    def _whole(self, history: tuple[bytes, ...] | None = None) -> Prompt:
        if history is None:
            history = self._blocks(self.history, self._turns()) if self._passes else self.history.shown
        context = [user_text(self._context)] if self._context else []
        return Prompt(
            self.prefix.shared, self._suffix, history, (*context, *(each for each, _ in self._scratch))
        )

    def _turns(self) -> list[Shown]:
        if current := self.current_pass:
            return list(current.shown)
        turns = [shown for shown in map(self.history.show, self.history.blocks) if not shown.empty]
        return turns[self._shortening.dropped :] if self._shortening and not self._compaction else turns

    @staticmethod
    def _blocks(history: History, turns: list[Shown]) -> tuple[bytes, ...]:
        return tuple(filter(None, (history.checkpoint_block, *(turn.block for turn in turns))))

    # These methods deal with a prompt that does not fit the model.

    def smaller(self) -> Shortened | Narrowed | LeftOut | None:
        """Return the entry that makes the prompt smaller, or None if nothing more can go."""
        # Drop documents and recordings first, since one may fill the context window. Then cut text. Images
        # cost little, so they are dropped last.
        media = sorted(
            (not read.media_type.startswith("image/"), read.bytes, piece.id)
            for piece, read in self.files.native
        )
        largest = LeftOut((Piece("file", media[-1][2]),)) if media else None
        return largest if media and media[-1][0] else self._with_less_text() or largest

    def _with_less_text(self) -> Shortened | Narrowed | None:
        if not self._compaction:
            return shorter(self._whole(), self.history.checkpoint is not None, self._shortening)
        shown = sum(len(turn.block) for turn in self._turns())
        room = min(shown, self._passes.room if self._passes else shown) // 2
        narrowed = Narrowed(room) if room >= SMALLEST_PASS else None
        shortening = shorter(self._whole(()), False, self._shortening)
        return (
            (narrowed or shortening)
            if shown > len(encode(self.prompt().scratch))
            else (shortening or narrowed)
        )

    def shorten(self, shortening: Shortened) -> None:
        self._shortening = shortening
        self._drop_reasoning()

    def narrow(self, room: int) -> None:
        self._passes = replace(self._passes or Passes(room, len(self.history.blocks)), room=room)
        self._drop_reasoning()

    def _drop_reasoning(self) -> None:
        self._scratch = [(without_reasoning(message), piece) for message, piece in self._scratch]

    # These methods deal with a prompt that the host refuses.

    def pieces(self) -> list[Piece]:
        """Return the parts of the prompt that can be left out, oldest first."""
        lists = notes.lists_in(self._context)
        return [
            *(Piece("note", note) for note in self.history.notes),
            *(Piece("turn", turn.id) for turn in self._turns() if turn.id is not None),
            *([Piece("lists", checksum(lists.encode()))] if lists else ()),
            *dict.fromkeys(piece for _, piece in self._scratch if piece),
        ]

    def prompt_of(self, pieces: Set[Piece]) -> Prompt:
        """Return the prompt with only these pieces, and without newt's own notes and reminders."""
        history = self.history.withholding([n for n in self.history.notes if Piece("note", n) not in pieces])
        turns = [turn for turn in self._turns() if turn.id is not None and Piece("turn", turn.id) in pieces]
        context = self._context
        if not any(piece.kind == "lists" for piece in pieces):
            context = context.replace(notes.lists_in(context), "")
        scratch = [user_text(context)] if context else []
        scratch += [message for message, piece in self._scratch if piece in pieces]
        prompt = Prompt(self.prefix.shared, self._suffix, self._blocks(history, turns), tuple(scratch))
        excerpts = self._shortening and Shortened(self._shortening.chars, 0)
        return shortened(prompt, history.checkpoint is not None, excerpts)

    def leave_out(self, entry: LeftOut) -> None:
        if older := tuple(piece.id for piece in entry.pieces if not piece.in_turn):
            self.older_left_out += 1
            self.withheld_for_good += older if entry.for_good else ()
            self._withhold(older)
        for file in (piece for piece in entry.pieces if piece.kind == "file"):
            self._replace(file, self.files.refused(file))
        for step in (piece for piece in entry.pieces if piece.kind == "step"):
            positions = [n for n, (_, piece) in enumerate(self._scratch) if piece == step]
            marker = left_out("one step of this turn", (self._scratch[n][0] for n in positions))
            markers = [(marker, None), (user_text(notes.STEP_LEFT_OUT), None)]
            self._scratch[positions[0] : positions[-1] + 1] = markers
        self._drop_reasoning()

    @property
    def optional_servers(self) -> list[str]:
        """Return the names of the optional servers whose tools the prompt lists."""
        return list(dict.fromkeys(tool.server for tool in self._prefix.toolset.tools if tool.optional))

    def leave_out_servers(self, servers: tuple[str, ...]) -> None:
        self._prefix = self._prefix.without_tools_of(servers)
        self._context = "\n".join(filter(None, (self._context, notes.servers_left_out(servers))))
        self._drop_reasoning()

    def _withhold(self, ids: tuple[int, ...]) -> None:
        self.history = self.history.withholding(ids)
        if (lists := notes.lists_in(self._context)) and checksum(lists.encode()) in ids:
            self._context = self._context.replace(lists, "")
