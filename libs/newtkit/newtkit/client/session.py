"""`Session` has the calls that act on one conversation."""

import mimetypes
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, TypeVar
from uuid import uuid4

from msgspec.structs import replace

from newtapi.base import JsonObject
from newtapi.content import ApprovalState, EventState, Kind, Lane, Policy, Role
from newtapi.records import TurnRecord
from newtapi.responses import (
    Accepted,
    Approval,
    ApprovalList,
    Child,
    Forked,
    HistoryEntry,
    HistoryList,
    InboxEvent,
    Recorded,
    Retried,
    SessionToken,
    Status,
    Uploaded,
    Webhook,
)
from newtapi.timers import Timer
from newtkit.client.feed import follow
from newtkit.client.frame import Frame
from newtkit.client.requester import Requester, segment
from newtkit.client.results import describe, output_of
from newtkit.client.waiting import Wait

T = TypeVar("T")


class Session:
    def __init__(self, api: Requester, key: str) -> None:
        self.key = key
        self._api = api
        self._path = f"/sessions/{segment(key)}"

    async def send(
        self,
        text: str = "",
        *,
        files: Sequence[str] = (),
        id: str | None = None,
        kind: Kind | None = None,
        policy: Policy | None = None,
        priority: Lane | None = None,
        meta: Any = None,
        deliver_at: datetime | None = None,
        tenant: str | None = None,
        output_schema: JsonObject | None = None,
        rehearsal: bool = False,
    ) -> Accepted:
        """Post an event. If you give it your own `id`, it is safe to send again."""
        return await self._api.post(
            f"{self._path}/events",
            Accepted,
            id=uuid4().hex if id is None else id,
            text=text,
            files=list(files) or None,
            kind=kind,
            policy=policy,
            priority=priority,
            meta=meta,
            deliver_at=deliver_at,
            output_schema=output_schema,
            tenant=tenant,
            rehearsal=rehearsal or None,
        )

    async def ask(self, text: str, output_type: type[T], *, id: str | None = None, **fields: Any) -> T:
        """Post an event, wait for its result, and return that as a type that msgspec or pydantic knows.

        `fields` are those of `send`, but `kind` is a signal by default, since the application is asking.
        Raises as `wait` does. With the same `id`, it returns the same result.
        """
        schema, build = describe(output_type)
        event_id = uuid4().hex if id is None else id
        await self.send(text, id=event_id, output_schema=schema, **{"kind": "signal", **fields})
        return build(await output_of(self, event_id))

    def live(self, after: int | None = None) -> AsyncGenerator[Frame, None]:
        """Yield the frames after number `after`, or all stored ones. The feed reconnects and never ends."""
        return follow(self._api, f"{self._path}/live", after)

    async def wait(self, event_id: str, after: int | None = None, *, outages: bool = True) -> Frame:
        """Wait for the turn that takes this event, through any retries, and return its `turn_completed`.

        Raises `TurnFailed` if that turn fails for good or is cancelled, and `EventGone` if no turn will take
        the event. `after` skips older frames. With `outages=False` it also raises when the app or the model
        is down; the event then stays pending.
        """
        return await Wait(self, event_id, after, outages).outcome()

    async def upload(
        self, data: bytes, *, name: str = "", media_type: str | None = None, rehearsal: bool = False
    ) -> Uploaded:
        """Store a file, whose id `send` can then attach. `media_type` defaults to a guess from the name."""
        media_type = media_type or mimetypes.guess_type(name)[0] or "application/octet-stream"
        return await self._api.upload(
            f"{self._path}/files", Uploaded, data, media_type, name=name, rehearsal=rehearsal or None
        )

    async def download(self, file_id: str) -> bytes:
        return await self._api.send("GET", f"{self._path}/files/{segment(file_id)}")

    async def status(self) -> Status:
        return await self._api.get(self._path, Status)

    async def history(self, *, after: int | None = None, limit: int | None = None) -> list[HistoryEntry]:
        return (await self._api.get(f"{self._path}/history", HistoryList, after=after, limit=limit)).entries

    async def search_history(self, q: str, *, limit: int | None = None) -> list[HistoryEntry]:
        """Return the messages that best match the words of `q`, best first."""
        return (await self._api.get(f"{self._path}/history/search", HistoryList, q=q, limit=limit)).entries

    def turns(self, *, page_size: int | None = None) -> AsyncIterator[TurnRecord]:
        """List the turns that have ended, newest first."""
        return self._api.pages(f"{self._path}/turns", TurnRecord, limit=page_size)

    def events(
        self, state: EventState = "pending", *, page_size: int | None = None
    ) -> AsyncIterator[InboxEvent]:
        return self._api.pages(f"{self._path}/events", InboxEvent, state=state, limit=page_size)

    async def withdraw(self, event_id: str) -> None:
        """Remove an event, such as a timer, that no turn has taken."""
        await self._api.send("DELETE", f"{self._path}/events/{segment(event_id)}")

    async def set_timer(
        self,
        name: str,
        text: str,
        *,
        at: datetime | None = None,
        cron: str | None = None,
        timezone: str | None = None,
        meta: Any = None,
        expires_seconds: int | None = None,
        rehearsal: bool = False,
    ) -> Timer:
        """Set or move a timer: once `at` a time, or by `cron` in a `timezone`. It is safe to repeat."""
        return await self._api.put(
            f"{self._path}/timers/{segment(name)}",
            Timer,
            text=text,
            at=at,
            cron=cron,
            timezone=timezone,
            meta=meta,
            expires_seconds=expires_seconds,
            rehearsal=rehearsal or None,
        )

    def timers(self, *, page_size: int | None = None) -> AsyncIterator[Timer]:
        """List the named timers, soonest first."""
        return self._api.pages(f"{self._path}/timers", Timer, limit=page_size)

    async def delete_timer(self, name: str) -> None:
        await self._api.send("DELETE", f"{self._path}/timers/{segment(name)}")

    async def retry(self, event_id: str) -> None:
        """Queue a dead event again."""
        await self._api.send("POST", f"{self._path}/events/{segment(event_id)}/retry")

    async def retry_now(self) -> int:
        """Retry at once the turn, compaction and webhook that wait for a retry. Return how many."""
        return (await self._api.post(f"{self._path}/retry", Retried)).retried

    async def dismiss_error(self) -> None:
        """Forget the last error, if nothing is left to retry."""
        await self._api.send("DELETE", f"{self._path}/error")

    def children(self, *, page_size: int | None = None) -> AsyncIterator[Child]:
        """List the sessions that this one has delegated to, newest first."""
        return self._api.pages(f"{self._path}/children", Child, limit=page_size)

    async def cancel(self) -> None:
        """Stop the open turn."""
        await self._api.send("POST", f"{self._path}/cancel")

    async def pause(self, *, rehearsal: bool = False) -> Status:
        """Pause the agent, so that a member of staff can take over. New events are held until `resume`."""
        return await self._api.post(f"{self._path}/pause", Status, rehearsal=rehearsal or None)

    async def record(
        self,
        text: str,
        *,
        role: Role = "assistant",
        id: str | None = None,
        by: str | None = None,
        file_held: bool = False,
        rehearsal: bool = False,
    ) -> Recorded:
        """Add a message to history without a turn. With `file_held`, the held events are added first."""
        return await self._api.post(
            f"{self._path}/history",
            Recorded,
            id=uuid4().hex if id is None else id,
            role=role,
            text=text,
            by=by,
            file_held=file_held,
            rehearsal=rehearsal or None,
        )

    async def resume(self, *, file_held: bool = False) -> Status:
        """Resume the agent. It answers the held events, unless `file_held` just moves them to history."""
        return await self._api.post(f"{self._path}/resume", Status, file_held=file_held)

    async def approvals(self, state: ApprovalState | None = "open") -> list[Approval]:
        """List the questions that wait for an answer. With a session token, their `arguments` are empty."""
        listed = await self._api.get(f"{self._path}/approvals", ApprovalList, state=state)
        return [replace(each, arguments=each.arguments or {}) for each in listed.approvals]

    async def answer(
        self,
        approval_id: str,
        answers: Mapping[str, JsonObject | Literal["decline"]],
        *,
        by: str | None = None,
    ) -> Accepted:
        """Answer each of the approval's requests. newt then makes the call."""
        path = f"{self._path}/approvals/{segment(approval_id)}"
        return await self._api.post(path, Accepted, answers=dict(answers), by=by)

    async def withdraw_approval(self, approval_id: str) -> None:
        """Close a question, unless a turn has already acted on its answer."""
        await self._api.send("DELETE", f"{self._path}/approvals/{segment(approval_id)}")

    async def token(
        self, ttl_seconds: int | None = None, *, tenant: str | None = None, rehearsal: bool = False
    ) -> SessionToken:
        """Make a token for the person's browser, which is valid for this session alone."""
        return await self._api.post(
            f"{self._path}/tokens",
            SessionToken,
            ttl_seconds=ttl_seconds,
            tenant=tenant,
            rehearsal=rehearsal or None,
        )

    def webhooks(self, *, page_size: int | None = None) -> AsyncIterator[Webhook]:
        """List the webhooks that the application has not accepted yet, oldest first."""
        return self._api.pages(f"{self._path}/webhooks", Webhook, limit=page_size)

    async def retry_webhook(self) -> bool:
        """Retry the oldest webhook at once. Return False if it was not waiting for a retry."""
        return bool((await self._api.post(f"{self._path}/webhooks/retry", Retried)).retried)

    async def drop_webhook(self, webhook_id: str) -> None:
        """Give up on a webhook, so that those behind it are sent."""
        await self._api.send("DELETE", f"{self._path}/webhooks/{segment(webhook_id)}")

    async def fork(
        self,
        into: str,
        *,
        agent: str | None = None,
        through_turn: str | None = None,
        rehearsal: bool = False,
        empty: bool = False,
        model: str | None = None,
    ) -> Forked:
        """Start a new session with a copy of this one's history."""
        return await self._api.post(
            f"{self._path}/fork",
            Forked,
            into=into,
            agent=agent,
            through_turn=through_turn,
            rehearsal=rehearsal or None,
            empty=empty or None,
            model=model,
        )

    async def delete(self, *, force: bool = False, forks: bool = False) -> None:
        """Erase the session. With `force`, even while a turn runs, and with `forks`, its forks too."""
        await self._api.send("DELETE", self._path, force=force, forks=forks or None)

    def export(self) -> AsyncGenerator[bytes, None]:
        """Yield, in pieces, one JSON document of all that newt holds of the session and its children."""
        return self._api.stream(f"{self._path}/export")
