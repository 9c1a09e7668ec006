"""`remember` keeps a note. History stores the call with its argument, so the tool has nothing more to do."""

from typing import Annotated

from msgspec import Meta

from newtcore.builtins.base import Builtin, Scope
from newtcore.turn.journal import Returned


class Remember(Builtin, frozen=True):
    tool = "remember"
    description = "Keep a note (up to 1000 characters) of what you will need later and cannot read again."
    durable = True

    note: Annotated[str, Meta(pattern=r"\S", max_length=1000)]

    async def run(self, call_id: str, scope: Scope) -> Returned:
        return Returned(call_id, "ok", "Remembered.")
