"""A new turn starts with an `Opened` entry, which records all that must stay the same if the turn resumes."""

from msgspec.structs import replace

from newt_runner.context.choices import known_tools
from newt_runner.tools import questions
from newtapi.context import TurnContext
from newtcore.ports.store import Claim, Store
from newtcore.prompt.prefix import Prefix
from newtcore.session import timers as timer_rules
from newtcore.turn import notes
from newtcore.turn.choices import Choices
from newtcore.turn.journal import Opened
from newtcore.turn.machine import compaction_is_urgent
from newtcore.workspace.presence import has_workspace
from newtinfra.settings import Settings


def compacts_first(claim: Claim, prefix: Prefix) -> bool:
    """Return True if the turn must compact history, and leave the waiting events to the next turn."""
    if claim.compaction != "due":
        return False
    if compaction_is_urgent(prefix, claim.history, claim.state):
        return True
    someone_waits = any(arrival.event.awaited for arrival in claim.arrivals)
    needed = claim.history.tokens > prefix.bootstrap.history_budget or claim.state.passes is not None
    return needed and not someone_waits


def _lists_batch(settings: Settings, model: str, prefix: Prefix, context: TurnContext) -> bool:
    """Return True if the prompt should list the `batch` tool.

    If each route makes parallel calls and the app never mentions `batch`, it would only cost tokens.
    """
    if prefix.names_batch or "batch" in (context.pinned or "") or model not in settings.models:
        return True
    return not all(settings.routes[name].parallel_calls for name in settings.models[model].chain)


async def first_entry(
    store: Store,
    settings: Settings,
    claim: Claim,
    turn_id: str,
    prefix: Prefix,
    context: TurnContext,
    compaction: bool,
) -> Opened:
    asked = await questions.at_opening(store, claim, prefix.options.approvals, compaction)
    upcoming = await store.timers(claim.lease) if prefix.options.timers else ()
    timers = [each for each in upcoming if each.event.by_agent]
    guidance = notes.turn_context(context, claim.arrivals, asked.lines, timers, claim.now)
    model = claim.model or context.model
    return Opened(
        turn=turn_id,
        at=claim.now,
        prefix=prefix.digest,
        arrivals=asked.arrivals,
        state=replace(claim.state, questions=asked.questions),
        pinned=(context.pinned or "").strip(),
        context="" if compaction else guidance,
        timers=tuple(timer.event.timer_name for timer in timers),
        repeats=timer_rules.daily_firings(timer.event for timer in timers),
        compaction=compaction,
        choices=Choices(
            known_tools(context, prefix),
            model,
            context.timezone,
            has_workspace(context, prefix, claim.state, claim.history),
            compaction or not claim.history.far_from_compaction(prefix.bootstrap.history_budget),
            _lists_batch(settings, model or prefix.bootstrap.model, prefix, context),
        ),
    )
