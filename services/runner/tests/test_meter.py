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
from newtinfra.settings.routes import Model, Route


@pytest.mark.parametrize("overran", [False, True])
async def test_a_broken_attempt_costs_its_reservation_or_more_if_the_host_reported_more(overran):
    reported = Usage(10**6 if overran else 10)

    async def complete(request, listener):
        listener.attempt(Attempt(0, 0, "r", "m", "transient", reported))
        raise Unavailable

    settings = SimpleNamespace(
        routes={"r": Route(protocol="openai-chat", model="m", base_url="http://host")},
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
    assert charge.usage == (reported if overran else store.reserve.call_args.args[2].usage)
