"""Replay one session, or a sample of an agent's sessions at once."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from newt_cli.options import Where
from newt_cli.remote import connect, settings_for
from newt_cli.replay import page, screen
from newt_cli.replay.again import run_again, withdraw_own_events
from newt_cli.replay.comparison import Comparison, Replayed, cost_of, past_turns
from newt_cli.sessions.run import status_of
from newt_cli.terminal import count, one_line, print_json, progress, say, spinner
from newtcore.errors import Invalid, NewtError
from newtinfra.settings.routes import Route
from newtkit.client import ApiError, Client, ClientError, Session

_AT_ONCE = 8


class Plan(NamedTuple):
    agent: str
    key: str | None  # If this is None, a sample of the agent's sessions is replayed.
    sample: int
    new_agent: str
    new_key: str | None  # If this is None, the replay runs in a rehearsal that is erased afterwards.
    live: bool
    model: str | None
    from_turn: int
    turns: int | None
    timeout: float


async def replay(where: Where, plan: Plan, json: bool, report: Path | None, fail_on_diff: bool) -> int:
    """Run the replay. Return the exit status: 1 if a turn failed or, with `fail_on_diff`, if one differed."""
    settings = settings_for(where)
    async with connect(where, plan.agent) as old, connect(where, plan.new_agent) as new:
        replays = _Replays(plan, old, new, settings.routes if settings else {})
        # The file is opened first, so that a bad path is found before any model call costs money.
        with page.open_file(report) if report else nullcontext() as file:
            if plan.key is None:
                results = await replays.sample(print_json if json else screen.show_if_different)
            else:
                results = [await replays.one(plan.key, print_json if json else screen.show_turn)]
            if file:
                file.write(page.render(results, plan.live, plan.model))
    screen.show_end(results, report, json)
    turns = [turn for result in results for turn in result.turns]
    failed = any(result.error for result in results) or any(t.now.outcome != "completed" for t in turns)
    return int(failed or (fail_on_diff and not all(turn.same for turn in turns)))


class _Replays(NamedTuple):
    plan: Plan
    old: Client
    new: Client
    routes: Mapping[str, Route]

    async def one(self, key: str, show: Callable[[Comparison], None]) -> Replayed:
        kind = "live: its tools run for real" if self.plan.live else "as a rehearsal"
        say(one_line(f"Replaying {self.plan.agent}/{key} {kind}.", "dim"), stderr=True)
        result = await self._session(key, show)
        if not (result.turns or result.error):
            raise Invalid(
                f"nothing to replay: {result.session} has no more than {count(self.plan.from_turn, 'turn')}"
            )
        return result

    async def sample(self, show: Callable[[Comparison], None]) -> list[Replayed]:
        keys, slots = await self._recent(), asyncio.Semaphore(_AT_ONCE)
        with progress() as bar:
            task = bar.add_task("Rehearsing sessions", total=len(keys))

            async def attempt(key: str) -> Replayed:
                async with slots:
                    result = await self._session(key, lambda _: None)
                bar.advance(task)
                return result

            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(attempt(key)) for key in keys]
        results = [each.result() for each in tasks]
        if not any(result.turns or result.error for result in results):
            raise Invalid(f"nothing to replay: no sampled session of {self.plan.agent} has enough turns")
        for turn in (turn for result in results for turn in result.turns):
            show(turn)
        return results

    async def _recent(self) -> list[str]:
        keys = []
        async for each in self.old.sessions(order="recent"):
            if each.rehearsal or each.parent:
                continue
            if each.history_entries and each.turns > self.plan.from_turn:
                keys.append(each.key)
                if len(keys) == self.plan.sample:
                    break
        if not keys:
            raise Invalid(f"nothing to replay: {self.plan.agent} has no live session with enough turns")
        return keys

    async def _session(self, key: str, show: Callable[[Comparison], None]) -> Replayed:
        """Replay the session. If the replay stops early, return the turns that it finished."""
        plan, source, name = self.plan, self.old.session(key), f"{self.plan.agent}/{key}"
        done: list[Comparison] = []
        old_ids: dict[str, str] = {}
        try:
            history = await source.history()
            past = past_turns(history, {record.turn: record async for record in source.turns()})
            if not (chosen := past[plan.from_turn :][: plan.turns]):
                return Replayed(name, done)
            async with self._copy(source, past[plan.from_turn - 1].id if plan.from_turn else None) as target:
                for number, turn in enumerate(chosen, plan.from_turn + 1):
                    with spinner(f"turn {number} of {len(past)}") if plan.key else nullcontext():
                        now = await run_again(source, target, turn, number, plan.timeout, not plan.live)
                    then = turn.side
                    for side in (then, now):
                        side.usd = cost_of(side.record, self.routes) if side.record else None
                    differences = then.differences(now, old_ids)
                    done.append(
                        Comparison(name, number, turn.events, not differences, differences, then, now)
                    )
                    show(done[-1])
        except (NewtError, ClientError) as error:
            if plan.key and not done:
                raise
            return Replayed(name, done, str(error))
        return Replayed(name, done)

    @asynccontextmanager
    async def _copy(self, source: Session, through_turn: str | None) -> AsyncIterator[Session]:
        plan = self.plan
        target = self.new.session(plan.new_key or f"replay-{uuid4().hex}")
        if await status_of(target):
            raise Invalid(f"{plan.new_agent}/{target.key} exists already. A replay needs a new key")
        if plan.live and (await source.status()).rehearsal:
            raise Invalid("a rehearsal cannot be replayed with --live")
        try:
            # A fork needs one token for both agents, so it is skipped where a replay can do without it.
            if through_turn or plan.model or not plan.live:
                await source.fork(
                    target.key,
                    agent=plan.new_agent,
                    through_turn=through_turn,
                    empty=through_turn is None,
                    rehearsal=not plan.live,
                    model=plan.model,
                )
        except ApiError as error:
            if error.status == 401:
                raise Invalid(
                    "this replay starts with a fork, so both agents must take the same token"
                ) from None
            raise
        try:
            yield target
            if plan.new_key:
                await withdraw_own_events(target)
                await target.resume()
        finally:
            if plan.new_key is None:
                await target.delete(force=True)
