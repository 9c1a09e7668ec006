"""newt itself says these things to the model: reminders, results of calls that did not run, and context."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo

from newtapi.context import TurnContext
from newtcore.codec import excerpt, stamp
from newtcore.prompt.markers import NOT_RUN, UNKNOWN
from newtcore.session.events import Arrival
from newtcore.turn.choices import Choices
from newtcore.turn.journal import Reason, Reminded, Returned

_TIMERS_SHOWN = 50
_LATE = timedelta(minutes=1)
_LISTS = re.compile(r"^<open_(?:questions|timers)>\n.*(?=</turn_context>\Z)", re.DOTALL | re.MULTILINE)

STEP_LEFT_OUT = "<reminder>\nGo on without that step. The same calls would be left out again.\n</reminder>"

_REMINDERS: dict[Reason, str] = {
    "empty": (
        "Your reply was empty, or was stopped before it said anything. Go on briefly, or call end_turn if "
        "there is nothing left to do."
    ),
    "undelivered": (
        "The person cannot see text that you write here. If it is meant for them, send it with a tool. "
        "Otherwise call end_turn."
    ),
    "unanswered": (
        "The person is waiting, and has had no reply in this turn. Answer them now, or call end_turn if no "
        "answer is needed."
    ),
    "markup": (
        "You wrote a tool call as text, so it was not run and the person did not see it. Make it as a real "
        "tool call, or answer in plain words."
    ),
    "report": "The agent that handed you this job gets only your last text. Write the result for it now.",
    "tokens": "This turn has used up its tokens. Send what you have now, and call end_turn in the same step.",
    "checkpoint": "The compaction is not finished until you call checkpoint. Call it now.",
}


def reminder(reason: Reason) -> Reminded:
    return Reminded(reason, f"<reminder>\n{_REMINDERS[reason]}\n</reminder>")


def goal(arrivals: Sequence[Arrival]) -> Reminded:
    quoted = "".join(f"> {excerpt(arrival.event.text, 1000)}\n" for arrival in arrivals)
    return Reminded("goal", f"<goal>\nThis turn is about:\n{quoted}</goal>")


def not_run(call_id: str, why: str) -> Returned:
    return Returned(call_id, "not_run", f"{NOT_RUN}: {why.rstrip('.')}.")


def held(call_id: str) -> Returned:
    return Returned(call_id, "held", f"{NOT_RUN}: a new message has arrived. Read it, then decide again.")


def duplicate(call_id: str, first: Returned) -> Returned:
    """Give the second of two identical calls the first one's result, without asking any question again."""
    mark = "\n(Duplicate: this call is the same as an earlier one of this turn, which gave this result.)"
    status = first.status if first.status in ("ok", "error", "unknown") else "not_run"
    return Returned(call_id, status, first.content + mark, first.summary and first.summary + mark)


def unknown(call_id: str, cause: str) -> Returned:
    return Returned(
        call_id,
        "unknown",
        f"{UNKNOWN}: {cause.rstrip('.')}. The call may have taken effect. "
        "Do not repeat it: check the workspace first.",
    )


def turn_context(
    context: TurnContext,
    arrivals: Sequence[Arrival],
    questions: Sequence[str],
    timers: Sequence[Arrival],
    now: datetime,
) -> str:
    # The model takes the newest event's time for the present. After a pause or an outage that would be wrong,
    # so the context then states the time.
    late = all(now - arrival.at > _LATE for arrival in arrivals)
    zone = Choices(timezone=context.timezone).zone
    timer_lines = [_timer_line(timer, zone) for timer in timers[:_TIMERS_SHOWN]]
    if len(timers) > _TIMERS_SHOWN:
        timer_lines.append(f"[cut: {len(timers) - _TIMERS_SHOWN} later timers]")
    sections = {
        "now": stamp(now, zone) if late else "",
        "timezone": context.timezone,  # An offset alone does not say when the clocks change.
        "instructions": (context.instructions or "").strip(),
        "active_constraints": "\n".join(f"- {rule.strip()}" for rule in context.constraints if rule.strip()),
        # History may have been compacted since the tool asked, and an answer must repeat the exact arguments.
        "open_questions": "\n".join(questions),
        "open_timers": "\n".join(timer_lines),
    }
    body = "".join(f"<{tag}>\n{text}\n</{tag}>\n" for tag, text in sections.items() if text)
    return f"<turn_context>\n{body}</turn_context>" if body else ""


def servers_left_out(servers: Sequence[str]) -> str:
    lines = "".join(f"The tools of the server `{server}` are unavailable for now.\n" for server in servers)
    return f"<turn_context>\n{lines}</turn_context>"


def lists_in(context: str) -> str:
    """Return the lists of open questions and timers in a turn's context. They may quote the person."""
    return found[0] if (found := _LISTS.search(context)) else ""


def _timer_line(timer: Arrival, zone: tzinfo) -> str:
    rule = timer.event.timer
    repeats = f", repeating by {rule.cron} in {rule.timezone}" if rule and rule.cron else ""
    return f"- {timer.event.timer_name} at {stamp(timer.at, zone)}{repeats}: {excerpt(timer.event.text, 200)}"
