import pytest

from newtkit.app import Agent, Context
from newtkit.client import TurnFailed
from newtkit.scripted import Reply


def doubler():
    agent = Agent("my agent", "Do sums.", model="small")

    @agent.tool
    def double(ctx: Context, number: int) -> str:
        """Double a number."""
        return str(number * 2)

    return agent


async def test_it_runs_an_mcp_only_agent_with_the_stand_in_and_the_agents_settings(newt):
    async with newt(doubler(), protocol="anthropic-messages", mcp_only=True, schedule=True) as run:
        await run.say("Hello.")
        turn = await run.say("double 21")
    assert (turn.text, [call.arguments for call in turn.calls]) == ("double says: 42", [{"number": 21}])
    assert run.model.seen[0].protocol == "anthropic-messages" and "schedule" in run.model.seen[0].tools


async def test_a_broken_app_or_a_script_that_runs_out_fails_the_test_and_does_not_hang_it(newt):
    agent = doubler()

    @agent.page("sums.md")
    def sums(session: str) -> str:
        return {"test": "None yet."}[session]

    with pytest.raises(AssertionError, match="more often than the script"):
        async with newt(agent, [Reply("Hi.")]) as run:
            with pytest.raises(TurnFailed, match="HTTP 500"):
                await run.say("Hello.", session="stranger")
            assert (await run.say("Hello.")).text == "Hi."
            await run.say("And again.")
