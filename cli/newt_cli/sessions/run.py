"""Carry out the commands that `commands.py` declares."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from itertools import groupby

from rich.text import Text

from newt_cli.options import Where
from newt_cli.remote import connect
from newt_cli.sessions.frames import describe
from newt_cli.terminal import count, one_line, print_json, say, show, table, transcript
from newtapi.requests import MAX_PAGE, SessionFilter
from newtkit.client import ApiError, Client, InboxEvent, Session, Status


async def status_of(session: Session) -> Status | None:
    """Read the session's status, or return None if it does not exist."""
    try:
        return await session.status()
    except ApiError as error:
        if error.status != 404:
            raise
        return None


async def list_sessions(
    where: Where, agent: str, state: SessionFilter | None, tenant: str | None, limit: int, json: bool
) -> None:
    rows = table("session", "state", "turns", "pending", "timers", "dead", "last error", numbers=range(2, 6))
    listed, more = 0, False
    async with connect(where, agent) as client:
        page_size = min(limit + 1, MAX_PAGE) if limit else MAX_PAGE
        async for status in client.sessions(state, tenant=tenant, page_size=page_size):
            if more := 0 < limit == listed:
                break
            listed += 1
            if json:
                print_json(status)
                continue
            counts = (status.turns, status.pending_events, status.scheduled_events, status.dead_events)
            webhook = status.webhook_error and f"webhook: {status.webhook_error}"
            error = one_line(status.last_error or webhook or "")
            rows.add_row(one_line(status.key), _state(status), *(f"{each:,}" for each in counts), error)
    if rows.row_count:
        show(rows)
    elif not json:
        say(one_line(f"{agent} has no {state + ' ' if state else ''}sessions."))
    if more:
        say(("There are more. --limit 0 lists all.", "dim"), stderr=True)


def _state(status: Status) -> Text:
    if status.paused:
        return Text("paused", "yellow")
    if status.last_error or status.dead_events or status.webhook_error:
        return Text("failing", "red")
    return Text("running", "green") if status.running else Text("idle", "dim")


async def history(where: Where, agent: str, key: str, last: int | None, json: bool) -> None:
    async with connect(where, agent) as client:
        session = client.session(key)
        after = max((await session.status()).history_entries - last, 0) - 1 if last else None
        entries = await session.history(after=after)
    if json:
        for entry in entries:
            print_json(entry)
        return
    if not entries:
        say("Its history is empty.")
    for number, (turn, kept) in enumerate(groupby(entries, lambda entry: entry.turn)):
        say("\n" if number else "", one_line(f"turn {turn}", "dim"))
        show(transcript(entry.entry for entry in kept))


async def follow(
    where: Where, agent: str, key: str, after: int | None, turns: int | None, json: bool
) -> None:
    async with connect(where, agent) as client:
        session = client.session(key)
        if after is None and (status := await status_of(session)):
            after = status.live_seq
        say(one_line(f"Following {agent}/{key}. Ctrl-C ends it.", "dim"), stderr=True)
        ended = 0
        async with aclosing(session.live(after)) as frames:
            async for frame in frames:
                if json:
                    print_json({"seq": frame.seq, **frame.data})
                # Frames without a number only preview the reply that follows, so they are skipped.
                elif frame.seq is not None:
                    colour, detail = describe(frame)
                    at = f"{frame.at.astimezone():%H:%M:%S}" if frame.at else ""
                    say((f"{frame.seq:>4}  {at:8}  ", "dim"), one_line(f"{frame.type:20}", colour), detail)
                if frame.type in ("turn_completed", "turn_failed"):
                    ended += not (frame.will_retry or frame.compaction)
                    if ended == turns:
                        return


async def cancel(where: Where, agent: str, key: str) -> None:
    async with connect(where, agent) as client:
        await client.session(key).cancel()
    say("The turn is stopping. An outward call that is in flight finishes first.")


async def retry(
    where: Where, agent: str, key: str | None, event_id: str | None, dry_run: bool, json: bool
) -> None:
    async with connect(where, agent) as client:
        if dry_run:
            _show_dead([each async for each in _dead(client, key) if event_id in (None, each[1].id)], json)
            return
        if key is None:
            retried = await client.retry_dead()
        else:
            # The list is read first, or an event that dies again meanwhile could be retried twice.
            ids = [event_id] if event_id else [event.id async for _, event in _dead(client, key)]
            for each in ids:
                await client.session(key).retry(each)
            retried = len(ids)
    if json:
        print_json({"retried": retried})
    else:
        say(f"Queued {count(retried, 'dead event')} again." if retried else "There are no dead events.")


async def _dead(client: Client, key: str | None) -> AsyncIterator[tuple[str, InboxEvent]]:
    keys = [key] if key else [each.key async for each in client.sessions("failing") if each.dead_events]
    for each in keys:
        async for event in client.session(each).events("dead"):
            yield each, event


def _show_dead(dead: list[tuple[str, InboxEvent]], json: bool) -> None:
    rows = table("session", "event", "text", "why it is dead")
    for key, event in dead:
        if json:
            print_json({"session": key, "event": event})
        else:
            text = event.text if len(event.text) <= 60 else f"{event.text[:59]}…"
            rows.add_row(*map(one_line, (key, event.id, text, event.error or "")))
    if rows.row_count:
        show(rows)
    elif not json:
        say("There are no dead events.")
