"""Sessions against the scripted model's simulation of the vendors' caches."""

import pytest

from newtapi.content import Text, ToolCall
from newtapi.records import Usage
from newtcore.prompt.layers import show
from newtcore.prompt.messages import user_text
from newtkit.scripted import Call, Reply, Rules, ScriptedModel
from support.provider_client import (
    ANTHROPIC,
    CHAT,
    RESPONSES,
    ask,
    event,
    open_models,
    route,
    said,
    scripted,
    step,
)

INSTRUCTIONS = "Follow the house rules. " * 400
INSTRUCTION_TOKENS = len(INSTRUCTIONS) // 4
# What a turn's first call cannot have cached: the last turn's closing words, and the new scratch.
NEW_TOKENS = 60

both = pytest.mark.parametrize("protocol", [ANTHROPIC, RESPONSES])


def script(seen):
    return Reply("Looking.", [Call("lookup") for _ in range(int(seen.model))], reasoning="Hm.")


class Session:
    """Plays turns as a runner would. A turn keeps its event, `kept` of its steps, and a closing text."""

    def __init__(self, models, name="ana"):
        self.fields = {"session": name, "instructions": INSTRUCTIONS, "suffix": f"\n\n{name} " + "pin " * 100}
        self.models = models
        self.history = []

    async def turn(self, calls=3, kept=1, steers=0, efforts=(None, None)):
        """The usage of each call."""
        arrived = event(f"Message {len(self.history)}. " * 40)
        scratch = [user_text(f"<turn_context>{len(self.history)}"), show(arrived)]
        block, usages = [arrived], []
        for call in range(calls):
            effort = efforts[min(call, 1)]
            reply = await ask(self.models, *scratch, history=self.history, effort=effort, **self.fields)
            usages.append(reply.usage)
            scratch += step(*reply.parts, result="A long page. " * 20)
            scratch += [user_text(f"Steer {n}") for n in range(steers)]
            if call < kept:
                block += step(*(part for part in reply.parts if isinstance(part, Text | ToolCall)))
        self.history.append([*block, said("Done.")])
        return usages

    async def history_tokens(self):
        """The size of the prefix and history, asked of another model so as to leave the cache alone."""
        reply = await ask(self.models, history=self.history, **self.fields | {"model": "scale"})
        return reply.usage.input_tokens


@pytest.fixture
async def open_session(protocol):
    clock = [0]
    async with ScriptedModel(script, clock=lambda: clock[0]) as model:

        def opener(calls_a_step=1, **options):
            url = model.base_url(protocol)
            main = route(protocol, url, model=str(calls_a_step), **options)
            return open_models(main=main, scale=route(protocol, url, model="0"))

        opener.clock = clock
        yield opener
    assert model.refusals == []


def each_reads_the_last(usages):
    return [later.cached_tokens for later in usages[1:]] == [earlier.input_tokens for earlier in usages[:-1]]


@both
@pytest.mark.parametrize(("calls", "kept"), [(1, 0), (3, 1), (15, 15)])
async def test_a_first_call_reads_the_history_that_the_previous_turn_had(open_session, calls, kept):
    async with open_session() as models:
        session = Session(models)
        known = NEW_TOKENS
        for _ in range(4):
            size = await session.history_tokens()
            usages = await session.turn(calls, kept)
            assert usages[0].cached_tokens >= known - NEW_TOKENS
            assert each_reads_the_last(usages)
            known = size


@both
@pytest.mark.parametrize(("calls_a_step", "steers"), [(8, 0), (9, 0), (30, 0), (1, 15), (1, 30)])
async def test_a_later_call_reads_the_one_before_however_wide_the_step(open_session, calls_a_step, steers):
    async with open_session(calls_a_step) as models:
        session = Session(models)
        for _ in range(3):
            assert each_reads_the_last(await session.turn(steers=steers))


@both
async def test_a_new_session_reads_the_prefix_that_it_shares_with_others(open_session):
    async with open_session() as models:
        assert (await Session(models, "ana").turn())[0].cached_tokens == 0
        assert (await Session(models, "bo").turn())[0].cached_tokens >= INSTRUCTION_TOKENS


@both
async def test_old_sessions_keep_the_shared_prefix_warm_for_new_ones(open_session):
    async with open_session() as models:
        old = Session(models, "ana")
        for _ in range(3):
            await old.turn(12, kept=12)
        open_session.clock[0] += 24 * 3600
        await old.turn()
        assert (await Session(models, "bo").turn())[0].cached_tokens >= INSTRUCTION_TOKENS


@both
async def test_nine_tenths_of_a_long_session_come_from_the_cache(open_session):
    total = Usage()
    async with open_session() as models:
        session = Session(models)
        for turn in range(1, 31):
            total = sum(await session.turn(), total)
            if turn % 10 == 0:
                session.history[:-2] = [[user_text(f"<checkpoint>{turn}")]]
    assert total.cached_tokens / total.input_tokens >= 0.9


@both
async def test_each_of_two_efforts_keeps_a_cache_of_its_own(open_session):
    async with open_session() as models:
        session = Session(models)
        await session.turn(efforts=("low", "high"))
        known = await session.history_tokens()
        await session.turn(efforts=("low", "high"))
        first, second, third = await session.turn(efforts=("low", "high"))
    assert min(first.cached_tokens, second.cached_tokens) >= known - NEW_TOKENS
    assert second.cached_tokens < first.input_tokens
    assert third.cached_tokens == second.input_tokens


@pytest.mark.parametrize(
    ("protocol", "options"), [(ANTHROPIC, {"effort": "medium"}), (RESPONSES, {"effort_updates": True})]
)
async def test_a_route_can_make_two_efforts_share_one_cache(open_session, options):
    async with open_session(**options) as models:
        first, second = await Session(models).turn(2, efforts=("low", "high"))
    assert second.cached_tokens >= first.input_tokens - 20


async def test_an_effort_update_takes_effect():
    async with scripted(RESPONSES, lambda _: Reply("ok"), effort_updates=True) as (model, models):
        await ask(models, effort="low")
    assert (model.seen[0].effort, "reasoning" in model.seen[0].json) == ("low", False)


@pytest.mark.parametrize(("protocol", "ttl"), [(ANTHROPIC, "1h"), (RESPONSES, "12h")])
@pytest.mark.parametrize("longer", [False, True])
async def test_a_longer_lifetime_outlasts_a_pause(open_session, ttl, longer):
    async with open_session(**{"cache_ttl": ttl} if longer else {}) as models:
        session = Session(models)
        await session.turn()
        open_session.clock[0] += 50 * 60
        assert ((await session.turn())[0].cached_tokens > INSTRUCTION_TOKENS) == longer


@pytest.mark.parametrize(("options", "for_an_hour"), [({}, True), ({"cache_ttl": "5m"}, False)])
async def test_a_call_may_ask_for_an_hour_unless_the_route_has_a_lifetime(options, for_an_hour):
    async with scripted(ANTHROPIC, lambda _: Reply("ok"), **options) as (_, models):
        reply = await ask(models, instructions=INSTRUCTIONS, long_cache=True)
    assert (reply.usage.hour_write_tokens > 0) == for_an_hour
    assert reply.usage.hour_write_tokens < reply.usage.cache_write_tokens


@pytest.mark.parametrize(("ttl", "share"), [("1h", 1), ("5m", 0)])
async def test_if_a_host_does_not_say_which_writes_last_an_hour_all_may(ttl, share):
    options = {"host": "openrouter", "model": "anthropic/claude", "cache_markers": True, "cache_ttl": ttl}
    async with (
        ScriptedModel(lambda _: Reply("ok"), rules=Rules(chat_host="openrouter")) as model,
        open_models(main=route(CHAT, model.base_url(CHAT), **options)) as models,
    ):
        usage = (await ask(models, instructions=INSTRUCTIONS)).usage
    assert usage.cache_write_tokens > 0 and usage.hour_write_tokens == share * usage.cache_write_tokens


async def test_a_cache_key_names_neither_the_agent_nor_the_person():
    async with scripted(RESPONSES, lambda _: Reply("ok"), cache_key="session") as (model, models):
        for session in ("ana@example.com", "ana@example.com", "bo" * 100):
            await ask(models, session=session)
    first, again, other = (seen.cache_key for seen in model.seen)
    assert first == again != other
    assert "example" not in first
