"""Implement `ApprovalStore` on Postgres."""

from collections.abc import Sequence

from asyncpg import Record

from newt_gateway.adapters.postgres.calls import change, session_row
from newt_gateway.adapters.postgres.pages import next_cursor, page_of
from newt_gateway.approvals import OpenQuestion
from newt_gateway.names import SessionName
from newt_gateway.store import Listed
from newtapi.content import Approver
from newtcore.session.events import Arrival, Event
from newtcore.session.state import SessionState
from newtcore.storage import read_stored
from newtinfra.postgres.database import Database

_SELECT = """
SELECT key_under(s, $1) AS listed_key, a.asked_at, a.expires_at, answer_waits(a) AS answered,
       s.agent, s.key, a.session_id, a.id, a.number, s.memory
FROM approvals a JOIN sessions s ON s.id = a.session_id WHERE (a.expires_at > now() OR answer_waits(a))
"""
_OF_SESSION = f"{_SELECT} AND a.session_id = ANY (ARRAY(SELECT session_family($2))) ORDER BY a.number"
_ANSWER = """
SELECT inbox_id, received_at, body FROM events
WHERE session_id = ANY (ARRAY(SELECT session_family($1))) AND id = $2
"""

_OF_AGENT = f"""
SELECT asked.* FROM unnest($3::text[], $2::text[]) wanted (agent, approver), LATERAL (
    {_SELECT} AND a.agent = wanted.agent AND a.approver = wanted.approver AND a.number > $4
      AND (a.agent = $1 OR key_under(s, $1) IS NOT NULL) AND NOT s.rehearsal
      AND {{state}} AND {{tenant}}
    ORDER BY a.number LIMIT $5::integer + 1
) asked
"""
_OF_AGENT_PAGE = page_of(_OF_AGENT, order="number", limit="$5::integer", size="octet_length(memory)")
_BY_ANSWERED = {
    None: "true",
    False: "NOT answer_waits(a)",
    # This means `answer_waits(a)`, but lets Postgres start from the few answers and not from the whole queue.
    True: """(a.session_id, a.id) IN (
        SELECT session_id, substr(id, length('newt/answer/') + 1) FROM events
        WHERE state = 'open' AND starts_with(id, 'newt/answer/')
    )""",
}


class PostgresApprovals:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def of_session(self, session: SessionName) -> tuple[int, list[OpenQuestion]]:
        (session_id,) = await session_row(self._database, "id", session)
        return session_id, _questions(await self._database.fetch(_OF_SESSION, session.agent, session_id))

    async def find_answer(self, session_id: int, event_id: str) -> Arrival | None:
        row = await self._database.fetchrow(_ANSWER, session_id, event_id)
        return Arrival(row[0], row[1], read_stored(row[2], Event, "an event")) if row else None

    async def of_agent(
        self,
        agent: str,
        askers: Sequence[tuple[str, Approver]],
        answered: bool | None,
        after: int,
        limit: int,
        tenant: str | None,
    ) -> Listed[OpenQuestion]:
        agents, approvers = [each[0] for each in askers], [each[1] for each in askers]
        # Each choice of filters is a statement of its own, because each needs a different plan.
        statement = _OF_AGENT_PAGE.format(
            state=_BY_ANSWERED[answered], tenant="$6::text IS NULL" if tenant is None else "s.tenant = $6"
        )
        rows = await self._database.fetch(statement, agent, approvers, agents, after, limit, tenant)
        return Listed(_questions(rows), next_cursor(rows, "number"))

    async def clear_answer(self, session: SessionName, question_id: str) -> None:
        await change(self._database, "clear_answer", session, question_id)

    async def withdraw(self, session: SessionName, question_id: str) -> None:
        await change(self._database, "withdraw_approval", session, question_id)


def _questions(rows: Sequence[Record]) -> list[OpenQuestion]:
    memories = {row["session_id"]: row["memory"] for row in rows}
    states = {key: read_stored(data, SessionState, "the session's state") for key, data in memories.items()}
    return [
        OpenQuestion(question, row[0], row[1], row[2], row[3], SessionName(*row[4:6]), row["session_id"])
        for row in rows
        for question in states[row["session_id"]].questions
        if question.id == row["id"]
    ]
