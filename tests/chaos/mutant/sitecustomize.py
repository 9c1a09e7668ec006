"""With this folder on PYTHONPATH, a runner makes its calls without waiting for their intents to be stored."""

from newt_runner.outbox import Outbox


async def _flush(self):
    self.hurry()


assert callable(Outbox.flush)
Outbox.flush = _flush
