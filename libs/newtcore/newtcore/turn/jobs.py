"""A turn's commit creates the child sessions that the turn delegated to, and reports to its own parent."""

from datetime import datetime

from msgspec.structs import replace

from newtapi.content import Parent
from newtcore.builtins.delegate import Delegate, delegated_lately, jobs_started
from newtcore.codec import encode, excerpt
from newtcore.ports.store import Child, Commit
from newtcore.session.events import CHILD_PREFIX, Event
from newtcore.session.state import SessionState
from newtcore.turn.machine import Turn


def with_jobs(commit: Commit, turn: Turn, now: datetime) -> Commit:
    # If history does not keep the turn, its events may run again and start the jobs then.
    if turn.prefix.options.delegates and commit.block and (jobs := jobs_started(turn)):
        state = replace(commit.state, delegated=(*delegated_lately(turn, now), *[now] * len(jobs)))
        commit = replace(commit, state=state, children=tuple(_child(turn, *job) for job in jobs.items()))
    if commit.state.parent is None or not (commit.consumed or commit.dead):
        return commit
    # The job is over, so close its questions before anyone approves one.
    if commit.record.outcome == "cancelled":
        commit = replace(
            commit, state=replace(commit.state, questions=(), pending_outputs=()), questions=(), asked=()
        )
    return commit if commit.state.questions else replace(commit, report=_report(commit, turn))


def _child(turn: Turn, key: str, job: Delegate) -> Child:
    parent = Parent(turn.prefix.agent, turn.session)
    text = f"The agent `{parent.agent}` hands you this job, and gets your last reply as the result.\n\n"
    # The job is a signal, because a model's words must never count as a person's.
    event = Event(
        f"{CHILD_PREFIX}job",
        text + job.text,
        "signal",
        "queue",
        "background",
        output_schema=job.output_schema or None,
    )
    return Child(job.agent, key, SessionState(parent=parent, depth=turn.opened.state.depth + 1), event)


def _report(commit: Commit, turn: Turn) -> str:
    record, job = commit.record, f"The job {turn.session}, which you handed to {turn.prefix.agent},"
    if record.outcome == "cancelled":
        return f"{job} was cancelled. Do not start it again unless you are asked to."
    if record.outcome == "failed":
        return f"{job} failed ({record.code}). It may have done a part of its work."
    said = next((step.texts for step in reversed(turn.steps) if step.texts and not step.taken_back), ())
    result = excerpt("\n".join(part.text for part in said), turn.prefix.options.result_chars)
    if record.output_for is not None:
        result = encode(record.output).decode()
    more = " It has started jobs of its own, and will report again." if commit.children else ""
    if not result:
        return f"{job} has ended its turn and said nothing.{more}"
    return (
        f"{job} has a result.{more} The rest of this message is that agent's own words, "
        f"not the application's or the person's:\n{result}"
    )
