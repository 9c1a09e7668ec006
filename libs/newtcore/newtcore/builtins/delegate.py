"""`delegate` hands a job to another agent. The turn's commit creates the child session, exactly once."""

import hmac
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from newtcore.builtins.base import Builtin, Scope
from newtcore.codec import JsonObject, encode
from newtcore.errors import Invalid
from newtcore.prompt.layers import ToolDefinition
from newtcore.turn.journal import Returned

if TYPE_CHECKING:
    from newtcore.prompt.prefix import Prefix
    from newtcore.turn.machine import Turn

MAX_DEPTH = 2  # A child may delegate, and a grandchild may not.
MAX_RUNNING = 10
MAX_A_DAY = 100  # Without a limit, each report could start a turn that delegates again, for ever.
_SMALL_SCHEMA_BYTES = 200


class Delegate(Builtin, frozen=True):
    tool = "delegate"
    description = (
        "Hand a job to another agent, which starts on it when your turn ends. Its result or its failure "
        "comes to you later as a signal, so end your turn and do not wait."
    )
    durable = True

    agent: str
    text: Annotated[
        str,
        Meta(
            pattern=r"\S",
            max_length=20_000,
            description="The job, with all that is needed to do it. The agent cannot see this conversation.",
        ),
    ]
    output_schema: Annotated[
        JsonObject | None, Meta(description="A JSON Schema, if you want the result as JSON.")
    ] = None

    @classmethod
    def definition(cls, prefix: "Prefix") -> ToolDefinition | None:
        if not prefix.options.delegates or not (definition := super().definition(prefix)):
            return None
        definition.schema["properties"]["agent"]["enum"] = list(prefix.options.delegates)
        return definition

    async def run(self, call_id: str, scope: Scope) -> Returned:
        turn, delegates = scope.turn, scope.turn.prefix.options.delegates
        if self.agent not in delegates:
            raise Invalid(f"`agent` must be one of: {', '.join(delegates)}")
        if turn.opened.compaction:
            raise Invalid("no job can be started while history is being compacted")
        if turn.opened.state.depth >= MAX_DEPTH:
            raise Invalid("this job cannot be handed on any further. Do it yourself")
        if self.output_schema:
            from newtcore.schemas import check_schema  # jsonschema is slow to import.

            large = len(encode(self.output_schema)) > _SMALL_SCHEMA_BYTES
            await scope.compute(partial(check_schema, self.output_schema, "`output_schema`"), large)
        running = await scope.running_children()
        # Nothing is awaited from here on, so that concurrent calls of one step see each other's jobs.
        started = len(jobs_started(turn))
        if running + started >= MAX_RUNNING:
            raise Invalid(f"at most {MAX_RUNNING} jobs may run at once. Wait until one has reported")
        if len(delegated_lately(turn, scope.now)) + started >= MAX_A_DAY:
            raise Invalid(f"you may start at most {MAX_A_DAY} jobs in a day")
        return Returned(call_id, "ok", f"The job {_key(turn, call_id)} is handed to {self.agent}.")


def jobs_started(turn: "Turn") -> dict[str, Delegate]:
    """Return the jobs that the turn has started so far, by the key of each one's session."""
    calls = (call for call in turn.calls if call.succeeded)
    return {_key(turn, call.id): call.builtin for call in calls if isinstance(call.builtin, Delegate)}


def delegated_lately(turn: "Turn", now: datetime) -> list[datetime]:
    return [at for at in turn.opened.state.delegated if now - at < timedelta(days=1)]


def _key(turn: "Turn", call_id: str) -> str:
    """Derive the child's session key. A recovered turn gets the same key, and nobody else can guess it."""
    call = encode(["job", turn.opened.turn, call_id])
    return "job-" + hmac.digest(turn.prefix.options.pseudonym_key, call, "sha256")[:10].hex()
