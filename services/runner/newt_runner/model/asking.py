"""`ModelCalls` asks the model for a turn's next step, and journals the answer and each failed attempt."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from newt_runner.frames import TextToFeed
from newt_runner.model.attempts import Attempts
from newt_runner.model.refusals import Refusals, is_empty
from newt_runner.running_turn import RunningTurn
from newtapi.files import File
from newtapi.records import Usage
from newtcore.errors import Doubtful, Overflow, Rejected, Unavailable
from newtcore.ports.model import ModelReply, ModelRequest, Unheard
from newtcore.session.pace import pauses
from newtcore.turn.actions import AskModel, Fail
from newtcore.turn.journal import Attempted, Replied
from newtinfra.deltas import MergedText

# Past this many, a turn keeps only attempts that cost tokens, so that an outage cannot fill its journal.
_MOST_ATTEMPTS = 1000
_MOST_ADDED_TOKENS = 32_000  # When reasoning used up the output tokens, a retry gets at most this many more.


class ModelCalls:
    def __init__(self, running: RunningTurn) -> None:
        self._running = running
        self._attempts = Attempts(running.files, running.ms)
        self.refusals = Refusals(running.turn, running.claim, self._attempts, running.record)
        self.advanced = False  # The model has answered during this lease.

    async def ask(self, ask: AskModel) -> Fail | None:
        """Call the model, and return a failure if the turn cannot go on."""
        with self._attempts_on_record():
            return await self._ask(ask)

    async def read_file(self, file: File) -> None:
        """Read a file for the prompt. A recording needs a model call to transcribe it."""
        running = self._running
        with self._attempts_on_record():
            async with running.inbox.interrupt_if(running.must_stop):
                running.record(await running.files.read(file, self._transcribe))

    async def _ask(self, ask: AskModel) -> Fail | None:
        running = self._running
        turn, bootstrap = running.turn, running.turn.prefix.bootstrap
        streamed = running.agent.live_stream and not (turn.replies.text_is_private or turn.output.is_expected)
        cap = bootstrap.max_output_tokens
        if ask.more_room:
            cap += min(3 * cap, _MOST_ADDED_TOKENS)
        request = ModelRequest(
            *(turn.prefix.agent, turn.session, bootstrap.model, turn.prompt()),
            *(cap, ask.effort, turn.lane, streamed),
            tenant=running.claim.tenant,
            weight=running.claim.weight,
            # A compaction replaces the history that it reads, so caching it for an hour would be wasted.
            long_cache=pauses(turn.opened.state, turn.opened.at) and not turn.opened.compaction,
        )
        running.writer.hurry_first()
        try:
            reply = await self._reply(request)
        except (Overflow, Rejected, Doubtful) as error:
            if ask.more_room and not isinstance(error, Doubtful):
                # The host may be refusing only the larger cap, so we ask again with the usual one.
                return await self._ask(AskModel(ask.effort))
            async with running.inbox.interrupt_if(running.must_stop):
                return await self.refusals.refused(request, error)
            return None
        if reply and turn.has_said_nothing and is_empty(reply) and reply.stop != "cut":
            async with running.inbox.interrupt_if(running.must_stop):
                if await self.refusals.explain_silence(request):
                    return None
        if reply:
            self.refusals.answered()
            self.advanced = True
            attempt = self._attempts.claim(reply)
            reply = turn.planner.with_unique_ids(reply, len(turn.steps))
            running.record(Replied(reply, ask.effort, attempt.start_ms, attempt.duration_ms))
            running.publish_replies()
        return None

    async def _reply(self, request: ModelRequest) -> ModelReply | None:
        """Return the model's reply, or None if the call was interrupted."""
        running = self._running
        inbox, to_feed = running.inbox, TextToFeed(running.feed)
        listener = MergedText(to_feed)

        def interrupted() -> object:
            steered = inbox.steers and running.turn.takes_steers and not to_feed.has_started
            return steered or running.must_stop()

        reply = None
        try:
            async with inbox.interrupt_if(interrupted):
                reply = await self.refusals.complete(request, listener)
                listener.flush()
        finally:
            listener.close()
            if reply is None:
                to_feed.reset()
        return reply

    async def _transcribe(self, request: ModelRequest) -> ModelReply:
        claim = self._running.claim
        request = replace(request, tenant=claim.tenant, weight=claim.weight)
        return await self._attempts.complete(request, Unheard(), answered="transcribed")

    @contextmanager
    def _attempts_on_record(self) -> Iterator[None]:
        """Journal a call's attempts after the block ends.

        Any journal entry resets the session's count of deaths. Entries written during the block would keep a
        call that crashes its runner from ever being given up.
        """
        try:
            yield
        except Unavailable:
            self._record_attempts()
            raise
        self._record_attempts()

    def _record_attempts(self) -> None:
        full = len(self._running.turn.attempts) >= _MOST_ATTEMPTS
        if attempts := tuple(each for each in self._attempts.take() if not full or each.usage != Usage()):
            self._running.record(Attempted(attempts))
