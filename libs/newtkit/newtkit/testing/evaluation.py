"""An evaluation runs one test many times, because a real model does not do the same each time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple
from uuid import uuid4

from newtapi.content import Kind
from newtkit.app import Agent
from newtkit.client import Client, Session, TurnFailed
from newtkit.scripted import Script
from newtkit.testing.outcome import Outcome, take_turn

_DONE = "[DONE]"
_INSTRUCTIONS = f"""\
You play a customer who writes to a business in a chat. The messages that you get are the business's.
Write only the customer's next message, briefly and in plain words. Call no tool.
Give a detail only when you are asked for it, and invent none that your goal lacks.
When your goal is reached, or clearly cannot be, write only {_DONE}

Your goal:
"""
_FAILURES_SHOWN = 3


@dataclass(frozen=True)
class Customer:
    """A model plays a person who has a goal. Without a `route` or a `script`, it uses the agent's route."""

    goal: str
    _: KW_ONLY
    route: str | None = None
    script: Script | None = None
    max_messages: int = 10

    def agent(self) -> Agent:
        return Agent("simulated-customer", _INSTRUCTIONS + self.goal, model="simulated-customer")


class Playing(NamedTuple):
    """This pairs a simulated customer with the client of the agent that plays it."""

    customer: Customer
    client: Client


@dataclass
class Trial:
    """A trial is one run of a test, in a session that nothing else has used."""

    session: Session
    _playing: Playing | None = field(repr=False)
    turns: list[Outcome] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)  # These lines show the conversation in a failure's report.
    failure: str | None = None

    @property
    def calls(self) -> list[str]:
        """List the names of the calls that history kept, in order."""
        return [call.name for turn in self.turns for call in turn.calls]

    async def say(self, text: str, *, kind: Kind = "message", timeout: float = 60) -> Outcome:
        self.lines.append(f"customer: {text}")
        self.turns.append(turn := await take_turn(self.session, text, kind, timeout))
        self.lines += (f"call: {call.name} {call.arguments}" for call in turn.calls)
        self.lines += (f"agent: {reply}" for reply in turn.replies)
        return turn

    async def converse(self, *, timeout: float = 60) -> bool:
        """Let the customer talk to the agent. Return False if it had not finished by `max_messages`."""
        if self._playing is None:
            raise ValueError("`converse` needs the fixture's keyword `customer`")
        customer, client = self._playing
        heard, sent = "The chat is open. Write your first message.", 0
        while True:
            try:
                turn = await take_turn(client.session(self.session.key), heard, "message", timeout)
            # The simulated customer's failure must not count against the agent.
            except (TurnFailed, TimeoutError) as error:
                raise RuntimeError(f"the simulated customer failed: {error!r}") from error
            said, done, _ = turn.text.partition(_DONE)
            if not said.strip() or sent == customer.max_messages:
                return bool(done) or not said.strip()
            sent += 1
            answer = await self.say(said.strip(), timeout=timeout)
            if done:
                return True
            heard = "\n\n".join(answer.replies) or "(The business does not answer.)"


Test = Callable[[Trial], Awaitable[object]]


class Cost(NamedTuple):
    tokens: int = 0
    usd: float | None = 0  # This is None if a route has no price.

    def since(self, earlier: "Cost") -> "Cost":
        usd = None if self.usd is None or earlier.usd is None else self.usd - earlier.usd
        return Cost(self.tokens - earlier.tokens, usd)

    def __str__(self) -> str:
        return f"{self.tokens:,} tokens, " + ("no price" if self.usd is None else f"${self.usd:,.5f}")


@dataclass(frozen=True)
class Evaluation:
    trials: Sequence[Trial]
    cost: Cost  # This is what the agent cost, over all trials.
    customer_cost: Cost

    @property
    def passed(self) -> int:
        return sum(trial.failure is None for trial in self.trials)

    @property
    def pass_rate(self) -> float:
        return self.passed / len(self.trials)

    def __str__(self) -> str:
        line = (
            f"{self.passed} of {len(self.trials)} trials passed ({self.pass_rate:.0%}). Agent: {self.cost}."
        )
        return f"{line} Customer: {self.customer_cost}." if self.customer_cost.tokens else line

    def failures(self) -> str:
        failed = [trial for trial in self.trials if trial.failure][:_FAILURES_SHOWN]
        return "\n\n".join("\n".join([*trial.lines, f"failed: {trial.failure}"]) for trial in failed)


async def run_trials(
    test: Test, client: Client, playing: Playing | None, count: int, at_once: int
) -> Evaluation:
    async def costs() -> tuple[Cost, Cost]:
        return await _cost(client), await _cost(playing.client) if playing else Cost()

    async def work() -> None:
        for trial in waiting:
            await _attempt(test, trial)

    trials = [Trial(client.session(f"trial-{uuid4().hex}"), playing) for _ in range(count)]
    waiting, before = iter(trials), await costs()
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(at_once):
                group.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__
    return Evaluation(trials, *map(Cost.since, await costs(), before))


async def _attempt(test: Test, trial: Trial) -> None:
    """Run one trial. An outage or a bug in the test says nothing about the agent, so it is raised."""
    try:
        if await test(trial) is False:
            trial.failure = "the test returned False"
    except (AssertionError, TimeoutError, TurnFailed) as error:
        if isinstance(error, TurnFailed) and error.frame.will_retry:
            raise
        trial.failure = f"{type(error).__name__}: {error}"


async def _cost(client: Client) -> Cost:
    total = await client.usage()
    return Cost(total.usage.input_tokens + total.usage.output_tokens, total.usd)
