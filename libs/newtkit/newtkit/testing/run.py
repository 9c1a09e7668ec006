"""Start an agent, its model and newt, connected to each other for the length of a test."""

import secrets
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from newtapi.content import Kind
from newtkit.app import Agent, serve
from newtkit.client import Client
from newtkit.scripted import Failure, ProtocolName, Reply, Script, ScriptedModel, Seen, stand_in
from newtkit.scripted.trials import Trials
from newtkit.testing.evaluation import Customer, Evaluation, Playing, Test, run_trials
from newtkit.testing.outcome import Outcome, take_turn
from newtkit.testing.process import run_newt
from newtkit.testing.routes import real_route

_TOKEN_ENV = "NEWT_TEST_TOKEN"


@dataclass(frozen=True)
class Run:
    client: Client
    _model: ScriptedModel | None
    _playing: Playing | None
    _trials: int
    _report: Callable[[Evaluation], object]

    @property
    def model(self) -> ScriptedModel:
        if self._model is None:
            raise AttributeError("a run on a real route has no scripted model")
        return self._model

    async def say(
        self, text: str, session: str = "test", *, kind: Kind = "message", timeout: float = 60
    ) -> Outcome:
        """Send an event and wait for its turn. Raise `TurnFailed` even if newt would retry the turn."""
        return await take_turn(self.client.session(session), text, kind, timeout)

    async def evaluate(self, test: Test, *, min_pass_rate: float = 1, at_once: int = 1) -> Evaluation:
        """Run the test once for each trial, and raise `AssertionError` if too few pass."""
        if not (0 <= min_pass_rate <= 1 and at_once >= 1):
            raise ValueError("`min_pass_rate` must be from 0 to 1, and `at_once` at least 1")
        evaluation = await run_trials(test, self.client, self._playing, self._trials, at_once)
        self._report(evaluation)
        if evaluation.pass_rate < min_pass_rate:
            raise AssertionError(f"{evaluation} {min_pass_rate:.0%} must pass.\n\n{evaluation.failures()}")
        return evaluation


@asynccontextmanager
async def run_agent(
    agent: Agent,
    script: Script | Sequence[Reply | Failure] = stand_in,
    *,
    protocol: ProtocolName = "openai-chat",
    mcp_only: bool = False,
    route: str | None = None,
    config: str | Path | None = None,
    customer: Customer | None = None,
    trials: int = 1,
    report: Callable[[Evaluation], object] = print,
    **settings: Any,
) -> AsyncIterator[Run]:
    """Run the agent and a scripted model in this event loop, and newt in a process of its own.

    Args:
        script: A function that answers each request, or the answers in order.
        mcp_only: Serve the agent as one MCP server, and not as a context provider.
        route: The name of a route in `config`, whose real model answers in place of a script.
        config: By default `$NEWT_CONFIG`, or else `server.toml`.
        customer: Who talks to the agent in `Trial.converse`.
        trials: How often `Run.evaluate` runs its test.
        report: It is given each evaluation's result.
        settings: Further keys of `[agents.NAME]`, such as `schedule=True`.
    """
    if trials < 1:
        raise ValueError("`trials` must be at least 1")
    if route and script is not stand_in:
        raise ValueError("give either a script or a `route`, and not both")
    if customer and not (customer.script or customer.route or route):
        raise ValueError("the customer needs a `route` or a `script`, since the agent has no real route")
    token = secrets.token_urlsafe()
    tables: dict[str, dict[str, Any]] = {"routes": {}, "models": {}, "agents": {}}
    env = {_TOKEN_ENV: token}

    async def add(agent: Agent, answers: str | Script, scripted_name: str) -> ScriptedModel | None:
        """Give the agent's model a route: the real one of that name, or one to a scripted model."""
        model, name = None, answers if isinstance(answers, str) else scripted_name
        if isinstance(answers, str):
            table, key = real_route(answers, config)
            env.update(key)
        else:
            model = await stack.enter_async_context(ScriptedModel(answers))
            table = {"protocol": protocol, "model": "scripted", "base_url": model.base_url(protocol)}
        tables["routes"][name] = table
        tables["models"][agent.model] = {"chain": [name]}
        return model

    async with AsyncExitStack() as stack:
        model = await add(agent, route or (script if callable(script) else _in_order(script)), "scripted")
        url = await stack.enter_async_context(
            serve(agent.mcp_app(token) if mcp_only else agent.provider_app(token))
        )
        source = {"mcp": f"{url}/mcp", "model": agent.model} if mcp_only else {"context_provider": url}
        tables["agents"][agent.name] = {"token_env": _TOKEN_ENV, **source, **settings}
        if customer:
            player = customer.agent()
            await add(player, customer.script or customer.route or route or "", player.name)
            url = await stack.enter_async_context(serve(player.provider_app(token)))
            tables["agents"][player.name] = {"token_env": _TOKEN_ENV, "context_provider": url}
        newt = await stack.enter_async_context(run_newt(tables, env))
        http = await stack.enter_async_context(httpx.AsyncClient(trust_env=False, timeout=30))
        playing = Playing(customer, Client(newt.url, player.name, token, http=http)) if customer else None
        try:
            yield Run(Client(newt.url, agent.name, token, http=http), model, playing, trials, report)
        finally:
            # pytest shows this output if the test fails.
            print(newt.log.read_text(errors="replace"), file=sys.stderr)


def _in_order(answers: Sequence[Reply | Failure]) -> Script:
    left, trials = iter(answers), Trials()

    def script(seen: Seen) -> Reply | Failure:
        if seen.trial:
            return trials.answer(seen)
        if (answer := next(left, None)) is None:
            raise AssertionError(f"the model was called more often than the script's {len(answers)} answers")
        trials.note(seen, answer)
        return answer

    return script
