"""`Attempts` records each request that a turn sends to a model's host, whether or not it produces a step."""

from collections.abc import Callable

from msgspec.structs import replace

from newtapi.records import Attempt
from newtcore.ports.model import ModelListener, ModelReply, ModelRequest, Models


class Attempts:
    """This wraps the `Models` port. An answer is recorded as discarded, unless `claim` makes it a step."""

    def __init__(self, models: Models, ms: Callable[[], int]) -> None:
        """`ms` gives the time since the turn opened."""
        self._models = models
        self._ms = ms
        self._noted: list[tuple[Attempt, ModelReply | None]] = []

    async def complete(
        self, request: ModelRequest, listener: ModelListener, answered: str = "discarded"
    ) -> ModelReply:
        began, told, reply = self._ms(), Told(listener), None
        try:
            reply = await self._models.complete(request, told)
            return reply
        finally:
            self._noted += ((replace(each, start_ms=began + each.start_ms), None) for each in told.failed)
            last = told.under_way
            if reply:
                outcome = "refused" if reply.stop == "refused" else answered
                last = Attempt(
                    last.start_ms if last else 0, 0, reply.route, reply.model, outcome, reply.usage
                )
            if last:
                start = min(began + last.start_ms, now := self._ms())
                self._noted.append((replace(last, start_ms=start, duration_ms=now - start), reply))

    def claim(self, reply: ModelReply) -> Attempt:
        """Return the attempt that produced this reply, and forget it, since the step's entry records it."""
        at = next(at for at, (_, brought) in enumerate(self._noted) if brought is reply)
        return self._noted.pop(at)[0]

    def take(self) -> list[Attempt]:
        noted, self._noted = self._noted, []
        return [attempt for attempt, _ in noted]


class Told:
    """This listener collects the attempts of one model call, and passes everything on to another listener."""

    def __init__(self, listener: ModelListener) -> None:
        self.started, self.text, self.reset = listener.started, listener.text, listener.reset
        self._listener = listener
        self.failed: list[Attempt] = []
        self.under_way: Attempt | None = None
        self.cut_off = False  # Attempts may have begun that were not reported to this listener.

    def attempt(self, attempt: Attempt) -> None:
        self._listener.attempt(attempt)
        if not attempt.route:
            self.cut_off = True
            return
        self.under_way = attempt if attempt.outcome == "interrupted" else None
        if self.under_way is None:
            self.failed.append(attempt)
