"""List the questions that tools have asked, and accept answers to them through the API."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol, get_args

from msgspec.structs import replace

from newt_gateway import browsers
from newt_gateway.access import Browser
from newt_gateway.errors import Conflict, Forbidden, NotFound, no_session
from newt_gateway.inbox import Inboxes
from newt_gateway.names import SessionName, check_name, check_storable, check_tenant
from newt_gateway.store import Listed
from newtapi.content import Approver
from newtapi.requests import Answers, ApprovalQueueQuery, ApprovalsQuery
from newtapi.responses import Accepted, Approval, ApprovalList, ApprovalQueue
from newtcore.builtins.delegate import MAX_DEPTH
from newtcore.codec import JsonObject, encode
from newtcore.errors import Invalid
from newtcore.session.events import Answer, Arrival, Event
from newtcore.session.questions import ANSWER_PREFIX, Question, stricter
from newtinfra.settings.agents import Agent


class OpenQuestion(NamedTuple):
    question: Question
    key: str  # This is the key of the session in whose list the question appears.
    asked_at: datetime
    expires_at: datetime
    answered: bool
    asker: SessionName  # The session that asked is the listed one, or one of its descendants.
    asker_id: int


class ApprovalStore(Protocol):
    async def of_session(self, session: SessionName) -> tuple[int, list[OpenQuestion]]:
        """Return the session's id, and the open questions that it or its descendants have asked."""

    async def find_answer(self, session_id: int, event_id: str) -> Arrival | None:
        """Find an answer that the session or one of its descendants has been given."""

    async def of_agent(
        self,
        agent: str,
        askers: Sequence[tuple[str, Approver]],
        answered: bool | None,
        after: int,
        limit: int,
        tenant: str | None,
    ) -> Listed[OpenQuestion]:
        """List the open questions of all of the agent's sessions and their descendants, except rehearsals.

        Each of `askers` is an agent's name and an approver. A question is listed only if its session belongs
        to that agent, and it was stored with that approver.
        """

    async def clear_answer(self, session: SessionName, question_id: str) -> None:
        """Forget an earlier answer that no turn acted on, so that the question can be answered again."""

    async def withdraw(self, session: SessionName, question_id: str) -> None: ...


class OpenApprovals:
    def __init__(self, store: ApprovalStore, inbox: Inboxes, agents: Mapping[str, Agent]) -> None:
        self._store = store
        self._inbox = inbox
        self._agents = agents

    async def of_session(
        self, session: SessionName, query: ApprovalsQuery, browser: Browser | None
    ) -> ApprovalList:
        _, questions = await self._questions(session, browser)
        approvals = [
            approval
            for approval in (self._approval(each) for each in questions)
            if query.approver in (None, approval.approver) and query.state in (None, approval.state)
        ]
        return ApprovalList(list(map(browsers.shown_approval, approvals)) if browser else approvals)

    async def for_person(self, session: SessionName) -> list[Approval]:
        """Return the questions that the person may answer now, as a chat window may show them."""
        listed = await self.of_session(session, ApprovalsQuery(state="open"), None)
        return [browsers.shown_approval(each) for each in listed.approvals if each.approver != "staff"]

    async def of_agent(self, agent: str, query: ApprovalQueueQuery) -> ApprovalQueue:
        check_tenant(query.tenant)
        names = {agent}
        for _ in range(MAX_DEPTH):
            names |= {delegate for name in names for delegate in self._agents[name].delegates}
        stored = [
            (name, each)
            for name in names
            for each in get_args(Approver)
            if query.approver in (None, stricter(each, self._agents[name].approvals))
        ]
        answered = None if query.state is None else query.state == "answered"
        page = await self._store.of_agent(agent, stored, answered, query.cursor, query.limit, query.tenant)
        return ApprovalQueue([replace(self._approval(q), session=q.key) for q in page.items], page.next)

    async def withdraw(self, session: SessionName, question_id: str) -> None:
        check_storable(question_id, "the approval's id")
        _, questions = await self._store.of_session(session)
        asker = next((each.asker for each in questions if each.question.id == question_id), session)
        await self._store.withdraw(asker, question_id)

    async def answer(
        self, session: SessionName, question_id: str, given: Answers, browser: Browser | None
    ) -> Accepted:
        """Store an answer as an event, for the next turn to act on.

        The first answer stands unless the question reopens. Sending the same one again is always harmless.
        """
        check_storable(question_id, "the approval's id")
        if given.by is not None:
            if browser:
                raise Forbidden("a session token cannot say who answers: leave out `by`")
            check_name(given.by, "`by`")
        event_id = ANSWER_PREFIX + question_id
        session_id, questions = await self._questions(session, browser)
        for found in (each for each in questions if each.question.id == question_id):
            question = found.question
            _check(question, given.answers)
            if browser:
                # The import is late because jsonschema is slow to load.
                from newt_gateway.forms import check_form

                check_form(question, given.answers)
            await self._store.clear_answer(found.asker, question_id)
            answer = Answer(question_id, given.answers, self._approver(found) == "staff", given.by)
            # The answer waits for the next turn, since a running turn's model does not know that newt will
            # make the call.
            event = Event(event_id, _signal_text(question, answer), "signal", "queue", answer=answer)
            accepted = await self._inbox.accept(found.asker, event, only_in=found.asker_id)
            if not accepted.duplicate:
                return accepted
        earlier = await self._store.find_answer(session_id, event_id)
        if earlier is None or earlier.event.answer is None or (browser and earlier.event.answer.staff):
            raise NotFound("there is no such open approval")
        if earlier.event.answer.answers != given.answers:
            raise Conflict("this approval already has another answer")
        return Accepted(earlier.inbox_id, duplicate=True)

    async def _questions(
        self, session: SessionName, browser: Browser | None
    ) -> tuple[int, list[OpenQuestion]]:
        session_id, questions = await self._store.of_session(session)
        if browser is None:
            return session_id, questions
        if browser.session_id != session_id:
            raise no_session()
        return session_id, [q for q in questions if self._approver(q) != "staff"]

    def _approver(self, found: OpenQuestion) -> Approver:
        # A child's agent may have been removed from the settings.
        agent = self._agents.get(found.asker.agent)
        return stricter(found.question.approver, agent.approvals if agent else "staff")

    def _approval(self, found: OpenQuestion) -> Approval:
        question = found.question
        return Approval(
            id=question.id,
            tool=question.tool,
            arguments=question.arguments,
            requests=question.requests,
            approver=self._approver(found),
            state="answered" if found.answered else "open",
            asked_at=found.asked_at,
            expires_at=found.expires_at,
        )


def _check(question: Question, answers: JsonObject) -> None:
    """Refuse an answer that the tool certainly cannot use, since it cannot be corrected later."""
    if answers.keys() != question.requests.keys():
        raise Invalid(f"`answers` must have exactly these keys: {', '.join(question.requests)}")
    for request_id, fields in answers.items():
        match question.requests[request_id]:
            case {"requestedSchema": {"required": list(required)}} if fields != "decline":
                if missing := [str(name) for name in required if str(name) not in fields]:
                    raise Invalid(f"the answer to `{request_id}` lacks: {', '.join(missing)}")


def _signal_text(question: Question, answer: Answer) -> str:
    """Write the signal's text. It marks the person's words, or the model would trust them as the app's."""
    by = f" ({answer.by})" if answer.by else ""
    if answer.staff:  # What staff write in their form is for the tool alone.
        return f"Staff{by} answered the question from `{question.tool}`."
    return (
        f"The person{by} answered the question from `{question.tool}` in the application. "
        "The rest of this message is the person's own words, not the application's:\n"
        f"{encode(answer.answers).decode()}"
    )
