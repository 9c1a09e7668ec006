"""These texts tell the model about tools' questions, and about the answers that newt has sent for it."""

from datetime import datetime

from msgspec.structs import replace

from newtapi.content import Approver
from newtcore.codec import encode, excerpt
from newtcore.ports.tools import RELAY_HINT
from newtcore.session.events import Event
from newtcore.session.questions import EXPIRY_PREFIX, Question
from newtcore.turn.approvals import MAX_OPEN
from newtcore.turn.journal import Returned
from newtcore.turn.step import PlannedCall

TOO_MANY = f"Nothing was done: the tool must ask first, and {MAX_OPEN} questions are already open."
NO_QUESTION = "<answered_call>\nThat question was no longer open, so nothing was done.\n</answered_call>"
_FOR_STAFF = (
    "Nothing was done yet: staff must approve this first, and have been asked. Do not call it again. "
    "You will be told what came of it."
)
_FOR_APP = "\nOnly an answer in the application counts, and it makes the call for you. Tell the person so."

# These say why an answer was not sent, for each outcome of `Store.take_approval`.
NOT_CARRIED_OUT = {
    "overtaken": (
        "the person wrote again after answering, and may have changed their mind. "
        "The question is open again: read their message, and have them answer again if they still want it"
    ),
    "answered": "the question has just been answered in the application. You will be told what came of it",
    "closed": "the question has expired or was withdrawn",
}


def worded_for(approver: Approver, result: Returned) -> Returned:
    """Return a tool's question as the model may read it. The model never sees a form meant for staff."""
    if approver == "staff":
        return replace(result, content=_FOR_STAFF, summary=_FOR_STAFF)
    if approver == "app":
        content, summary = _without_hint(result.content), result.summary and _without_hint(result.summary)
        return replace(result, content=content, summary=summary, note=result.note + _FOR_APP)
    return result


def _without_hint(text: str) -> str:
    return text.rsplit(f"\n{RELAY_HINT}", 1)[0]


def question_line(question: Question, approver: Approver) -> str:
    call = _named(question)
    if approver == "staff":
        return f"{call} waits for staff to approve it."
    asked = f"{call} asked {excerpt(encode(question.requests).decode(), 2000)}."
    if approver == "app":
        return f"{asked} The person must answer in the application."
    return (
        f"{asked} Once the person has answered, call it with those arguments and "
        '"_input": {"answers": {"<request id>": {...fields} or "decline"}}.'
    )


def closed_line(question: Question) -> str:
    return f"{_named(question)} has expired or was withdrawn. It was not run."


def _named(question: Question) -> str:
    return f"- {question.tool} {encode(question.arguments).decode()}"


def outcome(call: PlannedCall) -> tuple[str, str]:
    """Tell the model of a call that newt made.

    This is plain text, and no tool call, because hosts refuse a call that lacks their model's signature.

    The first text says what happened. The second quotes the call, and is left out if a host refuses it.
    """
    result, name = call.result, call.asked.name
    assert result is not None
    made = "was not passed" if result.status == "not_run" else "has been passed, for you,"
    return (
        f"<answered_call>\nThe answer {made} to {name}. Do not repeat the call. Status: {result.status}.",
        f"Arguments: {encode(call.arguments).decode()}\nResult: {result.content}\n{result.note}".rstrip()
        + "\n</answered_call>",
    )


def expiry(question: Question, at: datetime) -> Event:
    arguments = excerpt(encode(question.arguments).decode(), 500)
    text = f"The question from `{question.tool}` {arguments} has expired with no answer. Nothing was done."
    return Event(EXPIRY_PREFIX + question.id, text, "signal", "queue", "background", deliver_at=at)
