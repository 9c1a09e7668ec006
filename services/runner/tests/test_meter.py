"""What an attempt costs under a budget when its stream breaks off."""

from random import Random
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from newt_runner.model.meter import Meter
from newtapi.records import Attempt, Usage
from newtapi.tenants import Budget
from newtcore.errors import Unavailable
from newtcore.ports.model import ModelRequest, Unheard
from newtcore.prompt.layers import Prompt
from newtcore.session.state import SessionState
from newtinfra.settings.agents import Agent
from newtinfra.settings.routes import Model, Price, Route


@pytest.mark.parametrize("reported", [Usage(10), Usage(10**6), Usage(10, output_tokens=400)])
async def test_a_broken_attempt_costs_its_reservation_or_more_if_the_host_reported_more(reported):
    price = Price(input=1, output=10)

    async def complete(request, listener):
        listener.attempt(Attempt(0, 0, "r", "m", "transient", reported))
        raise Unavailable

    settings = SimpleNamespace(
        routes={"r": Route(protocol="openai-chat", model="m", base_url="http://host", price=price)},
        models={"m": Model(chain=("r",))},
        agents={"a": Agent(token_env="T", budget=Budget(tokens=10**7, per="day"))},
    )
    store, writer, claim = (
        AsyncMock(),
        Mock(),
        Mock(agent="a", payer=None, rehearsal=False, journal=(), state=SessionState()),
    )
    meter = Meter(SimpleNamespace(complete=complete), settings, store, claim, writer, Random(0))
    with pytest.raises(Unavailable):
        await meter.complete(ModelRequest("a", "s", "m", Prompt(b"{}", "", (), ()), 16), Unheard())

    [charge], _ = writer.charge.call_args.args
    reserved = store.reserve.call_args.args[2].usage
    assert charge.usage.input_tokens == max(reported.input_tokens, reserved.input_tokens)
    assert charge.usage.output_tokens == max(reported.output_tokens, reserved.output_tokens)
    assert charge.usd == price.of(charge.usage)
