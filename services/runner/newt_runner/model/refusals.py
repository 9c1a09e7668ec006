"""`Refusals` decides what a turn does when the model's host refuses its prompt or says nothing.

The turn fails only if its own content is shown to be the cause: the host must answer the same prefix with
none of the session's text in it. Otherwise the failure counts as an outage, and the turn waits.
"""

import logging
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from newtapi.content import ToolCall
from newtcore.codec import encode, estimate_tokens
from newtcore.errors import Doubtful, NewtError, Overflow, Rejected, Unavailable
from newtcore.ports.model import ModelListener, ModelReply, ModelRequest, Models, Unheard
from newtcore.ports.store import Claim
from newtcore.prompt.layers import TRIAL_NOTE, Prompt
from newtcore.prompt.messages import Reasoning, user_text
from newtcore.prompt.passes import far_from_done
from newtcore.turn import ending
from newtcore.turn.actions import Fail
from newtcore.turn.experiment import Cause, find_cause, trial
from newtcore.turn.journal import Entry, LeftOut, Piece, ServersLeftOut
from newtcore.turn.machine import Turn

log = logging.getLogger(__name__)

# A host that fails at random must not look like one that refuses. In one round, the host fails the prompt but
# answers a trial without the session's text. Whatever its failure rate, the chance of this many such rounds
# in a row is below one in a thousand.
_ROUNDS = 5
_TRIES = 4  # A trial that fails this often counts as refused, even if it looks like an outage.
_NO_ROOM = 16  # An empty reply that is cut before this many tokens hit the end of the model's window.
_SEARCHES = 3  # A turn searches at most this often for a refused piece that is older than itself.


def is_empty(reply: ModelReply) -> bool:
    return all(isinstance(part, Reasoning) for part in reply.parts)


def _as_trial(request: ModelRequest, prompt: Prompt) -> ModelRequest:
    return replace(request, prompt=prompt, stream_text=False, first_route_only=True)


class Refusals:
    """This journals how a turn handles a refusal. Unless it returns a `Fail`, the model is asked again."""

    def __init__(self, turn: Turn, claim: Claim, models: Models, record: Callable[[Entry], None]) -> None:
        self.refuses_prefix = False
        self.refused_servers: tuple[str, ...] = ()  # The host refuses these servers' tools in every session.
        self._turn = turn
        self._models = models
        self._record = record
        compacted = claim.history.just_compacted or far_from_done(claim.history, claim.state.passes)
        self._may_compact = claim.compaction != "waiting" and not compacted
        # Most `Doubtful` failures are over after one wait. A compaction is not resumed, so it cannot wait.
        self._has_waited = claim.failures > 0 or turn.opened.compaction
        # This counts the rounds in which the host refused the prompt, but answered it without the session's
        # text.
        self._rounds = 0
        self._erratic = False  # A refusal did not repeat, so one refusal no longer proves anything.
        self._unproven: Cause | None = None
        self._too_large = False
        self._prefix_passed = False  # The host has taken the prefix with its optional servers' tools.

    async def complete(self, request: ModelRequest, listener: ModelListener) -> ModelReply:
        """Call the model, and raise for a refusal or an overflow that the host reports as a success."""
        try:
            reply = await self._models.complete(request, listener)
        except Overflow:
            if not request.first_route_only and self._turn.view.smaller() is None:
                # The overflow may have come from a fallback with a smaller window. This trial raises
                # `Unavailable` if the first route is down, so that the turn waits for that route.
                with suppress(Overflow, Rejected):
                    await self.complete(_as_trial(request, trial(self._turn.view, ())), Unheard())
            raise
        if reply.stop == "refused" and not any(isinstance(part, ToolCall) for part in reply.parts):
            raise Rejected(f"route `{reply.route}`: the provider refused to reply")
        least = min(_NO_ROOM, request.max_output_tokens)
        if reply.stop == "cut" and not reply.parts and reply.usage.output_tokens < least:
            raise Overflow(f"route `{reply.route}`: the prompt left no room for a reply")
        return reply

    def answered(self) -> None:
        self._has_waited = self._turn.opened.compaction
        self._rounds, self._unproven, self._too_large = 0, None, False

    def _overflowed(self, error: NewtError, compact: bool = True) -> Fail | None:
        if compact and self._should_compact():
            return ending.COMPACT_FIRST
        if self._made_smaller():
            return None
        return Fail("context_overflow", f"the prompt does not fit the model, even in excerpts: {error}")

    async def refused(self, request: ModelRequest, error: Overflow | Rejected | Doubtful) -> Fail | None:
        """Find the refused piece and deal with it. Raises `Unavailable` if the host may be at fault."""
        if isinstance(error, Doubtful) and not self._has_waited:
            raise error
        with suppress(Unavailable):  # The first route is down, but a smaller prompt may fit a fallback.
            if await self._left_out_servers(request):
                return None
        if isinstance(error, Overflow):
            return self._overflowed(error)
        if self._too_large and self._made_smaller():
            return None
        cause, self._unproven = self._unproven, None
        if cause is None:
            await self._end_round(request, error)
            if (self._erratic or isinstance(error, Doubtful)) and self._rounds < _ROUNDS:
                return None
            if (cause := await self._search(request)) is None:
                return Fail(ending.REJECTED, str(error))
            if not await self._repeats(request, cause, error):
                self._erratic, self._rounds = True, 0
                return None
            if not cause.proven:
                self._unproven = cause  # The piece is blamed if the prompt is refused once more.
                return None
        # Shortening cannot make media smaller, and a file's text is already cut.
        if cause.piece.kind == "file":
            return self._blame(cause.piece, error)
        self._too_large = cause.size
        if not cause.size:
            return self._blame(cause.piece, error)
        # A compaction cannot help if one of the turn's own pieces is refused by itself.
        return self._overflowed(error, compact=not cause.proven or not cause.piece.in_turn)

    async def _left_out_servers(self, request: ModelRequest) -> bool:
        """Return True if the host refuses the tools of optional servers, which are now left out."""
        view = self._turn.view
        if self._prefix_passed or not (left_out := view.optional_servers):
            return False
        bare = trial(view, ())

        async def passes_without(servers: list[str]) -> bool:
            prompt = replace(bare, shared=view.prefix.without_tools_of(servers).shared)
            for _ in range(_TRIES):
                if await self._passes(request, prompt):
                    return True
            return False

        self._prefix_passed = await self._passes(request, bare)
        if self._prefix_passed or not await passes_without(left_out):
            return False
        # Put back each server that the host accepts. It may accept each server's tools, but not all together.
        for server in view.optional_servers:
            if await passes_without(others := [each for each in left_out if each != server]):
                left_out = others
        if left_out:
            # The trials so far held this session's own instructions, which may have made the prompt too
            # large. So other sessions lose these servers only if the host also refuses the shared prefix
            # alone.
            if not await self._passes(request, Prompt(bare.shared, "", (), (user_text(TRIAL_NOTE),))):
                self.refused_servers += tuple(left_out)
            log.warning("the provider refuses the tools of %s, so turns go without them", ", ".join(left_out))
            self._record(ServersLeftOut(tuple(left_out)))
        return bool(left_out)

    async def _end_round(self, request: ModelRequest, error: NewtError) -> None:
        """Send the prompt without the session's text, to check that the host answers at all.

        If it does not, the session is not the cause of the refusal, and this raises `Unavailable`.
        """
        if not await self._passes(request, trial(self._turn.view, ())):
            self.refuses_prefix = True
            raise Unavailable(str(error), error.unquoted)
        self._rounds += 1

    async def _repeats(self, request: ModelRequest, cause: Cause, error: NewtError) -> bool:
        """Return True if the host refuses again in every remaining round, so that it is not by chance."""
        while self._rounds < _ROUNDS:
            if cause.refused is None or await self._passes(request, cause.refused):
                return False
            await self._end_round(request, error)
        return True

    async def explain_silence(self, request: ModelRequest) -> bool:
        """Search for why the model says nothing, and return True if the prompt was changed as a result.

        Only history or the prompt's size is ever blamed. The turn's own events are not, because a model may
        rightly have nothing to say to one.
        """
        view = self._turn.view
        if self._too_large:
            return self._made_smaller()
        if not self._turn.history.shown or view.older_left_out >= _SEARCHES:
            return False
        if not await self._passes(request, trial(view, ()), speaks=True):
            return False
        cause = await self._search(request, speaks=True)
        if (
            cause is None
            or cause.refused is None
            or (cause.piece.in_turn if cause.proven else not cause.size)
        ):
            return False
        for _ in range(_ROUNDS):  # A model may say nothing by chance, too.
            if await self._passes(request, cause.refused, speaks=True):
                return False
        if not cause.proven:
            self._too_large = True
            return self._made_smaller()
        self._blame(cause.piece, Rejected("the model says nothing"))
        return True

    def _should_compact(self) -> bool:
        turn = self._turn
        if turn.opened.compaction or turn.had_effects or turn.shortened_at or not self._may_compact:
            return False
        return turn.history.tokens > estimate_tokens(len(encode(turn.prompt().scratch)))

    def _made_smaller(self) -> bool:
        if entry := self._turn.view.smaller():
            self._record(entry)
        return entry is not None

    def _blame(self, piece: Piece, error: NewtError) -> Fail | None:
        view = self._turn.view
        log.warning("the provider refuses one %s of the prompt: %s", piece.kind, error.unquoted)
        if piece.kind == "event":
            return Fail(ending.REJECTED, str(error), event=piece.id)
        if piece.in_turn or view.older_left_out < _SEARCHES:
            self._record(LeftOut((piece,)))
        elif self._turn.opened.compaction:
            return Fail(ending.REJECTED, str(error))
        else:
            # The person has waited long enough. The host accepts everything before the piece, so this turn
            # goes without the rest of history, and later turns find the exact pieces.
            older = [each for each in view.pieces() if not each.in_turn]
            self._record(LeftOut(tuple(older[older.index(piece) :]), for_good=False))
        return None

    async def _search(self, request: ModelRequest, speaks: bool = False) -> Cause | None:
        search = find_cause(self._turn.view)
        try:
            prompt = next(search)
            while True:
                prompt = search.send(await self._passes(request, prompt, speaks, _TRIES))
        except StopIteration as done:
            cause: Cause | None = done.value
            return cause

    async def _passes(
        self, request: ModelRequest, prompt: Prompt, speaks: bool = False, tries: int = 1
    ) -> bool:
        """Return True if the host answers this trial. Raises `Unavailable` on a rate limit or a timeout."""
        asked = _as_trial(request, prompt)
        passing_faults = (Doubtful, Rejected) if self._erratic else (Doubtful,)
        with suppress(Rejected, Overflow):
            for _ in range(tries):
                with suppress(*passing_faults):
                    reply = await self.complete(asked, Unheard())
                    return not (speaks and is_empty(reply))
        return False
