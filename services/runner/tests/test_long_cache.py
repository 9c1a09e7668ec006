"""A cache write that lasts an hour costs more, in the ledger and in what a budget reserves."""

from random import Random
from types import SimpleNamespace

import pytest

from newt_runner.model.meter import Meter
from newtapi.records import Usage
from newtapi.tenants import Budget
from newtcore.ports.model import ModelReply, ModelRequest, Unheard
from newtcore.prompt.layers import Prompt
from newtcore.session.state import SessionState
from newtinfra.settings.agents import Agent
from newtinfra.settings.routes import Model, Price, Route


@pytest.mark.parametrize(
    ("cache_ttl", "long_cache", "reported", "dearest", "billed"),
    [
        (None, False, 0, 1.25, 1250),
        (None, True, 600, 2, 1700),
        ("5m", True, 0, 1.25, 1250),
        ("1h", False, 600, 2, 1700),
    ],
)
async def test_writes_are_priced_by_their_lifetime(cache_ttl, long_cache, reported, dearest, billed):
    price = Price(input=1, output=0, cache_write=1.25)
    route = Route(
        protocol="anthropic-messages", model="m", base_url="http://h", price=price, cache_ttl=cache_ttl
    )
    agent = Agent(token_env="T", budget=Budget(usd=1, per="day"))
    settings = SimpleNamespace(routes={"r": route}, models={"m": Model(chain=("r",))}, agents={"a": agent})
    reserved, charged = [], []

    async def complete(request, listener):
        return ModelReply((), usage=Usage(1000, 0, 1000, 0, reported), route="r", model="m")

    async def reserve(lease, defaults, worst):
        reserved.append(worst)

    meter = Meter(
        SimpleNamespace(complete=complete),
        settings,
        SimpleNamespace(reserve=reserve),
        SimpleNamespace(agent="a", payer=None, rehearsal=False, lease=None, journal=(), state=SessionState()),
        SimpleNamespace(
            charge=lambda charges, reservation: charged.extend(charges), entry=lambda entry: None
        ),
        Random(0),
    )
    await meter.complete(
        ModelRequest("a", "s", "m", Prompt(b"{}", "", (), ()), 16, long_cache=long_cache), Unheard()
    )

    assert [each.usd * 1e6 / each.usage.input_tokens for each in reserved] == [pytest.approx(dearest)]
    assert [each.usd * 1e6 for each in charged] == [pytest.approx(billed)]
