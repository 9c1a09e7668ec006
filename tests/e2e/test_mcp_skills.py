"""Skills that an MCP server serves."""

from newtkit.scripted import Call
from support.world import both_versions
from support.world_agent import END
from support.world_session import eventually


def load(name, file=None):
    return Call("load_skill", {"name": name, "file": file} if file else {"name": name})


@both_versions
async def test_served_skills_follow_the_bootstraps_and_are_read_only_when_loaded(agent, ana):
    agent.publish(skills=[{"name": "writing", "description": "Words.", "content": "Be brief."}])
    agent.mcp.page_size = 1
    agent.mcp.skill("travel")
    agent.mcp.skill("acme/billing/refunds", "Refund within a week.", {"references/tone.md": "Be warm."})
    agent.mcp.skill("unverifiable")["resources"] = "dynamic"
    agent.mcp.tool("refund")
    name = "app/acme/billing/refunds"

    [seen] = (await ana.turn(END)).seen
    assert seen.system.endswith(
        f"- writing: Words.\n- {name}: About acme/billing/refunds.\n- app/travel: About travel.\n</skills>"
    )
    assert "file" in seen.tools["load_skill"].schema["properties"]
    assert agent.mcp.seen("resources/read") == [] and "unverifiable" in agent.world.newt.log

    outside = [
        "../../../travel/SKILL.md",
        "/references/tone.md",
        "references//tone.md",
        "./SKILL.md",
        "unlisted.md",
    ]
    turn = await ana.turn(
        load(name),
        load(name, "references/tone.md"),
        [load(name, file) for file in outside],
        [Call("refund"), END],
    )
    await agent.session("bo").turn(load(name), END)

    skill, tone, *refused = turn.results
    assert "Refund within a week." in skill and tone == "Be warm."
    assert skill.endswith(
        "<skill_files>\nRead one with load_skill and `file`:\n- references/tone.md\n</skill_files>"
    )
    assert ["failed" in result for result in refused] == [True] * len(outside)
    assert len(agent.mcp.seen("resources/read")) == 2
    assert agent.mcp.calls[0].meta["newt/skills_loaded"] == [name]
    assert "within a week" not in str(await ana.history())


@both_versions
async def test_a_file_that_fails_its_check_is_never_shown_and_the_skills_are_listed_again(agent, ana):
    agent.mcp.skill("refunds", "The old text.")
    await ana.turn(END)
    agent.mcp.skills.clear()
    agent.mcp.skill("refunds", "The new text.")

    turn = await ana.turn(load("app/refunds"), END)
    assert "failed" in turn.results[0] and "new text" not in turn.seen[1].text

    async def loads():
        return "The new text." in (await ana.turn(load("app/refunds"), END)).results[0]

    await eventually(loads)


@both_versions
async def test_two_skills_with_one_name_fail_the_bootstrap(agent):
    agent.mcp.skill("refunds")
    agent.publish(skills=[{"name": "app/refunds", "description": "d", "content": "c"}])
    assert "app/refunds" in (await agent.session("a").turn(fails="unavailable")).end["error"]

    agent.mcp.skill("refunds", scheme="other")
    agent.publish(skills=[])
    assert "app/refunds" in (await agent.session("b").turn(fails="unavailable")).end["error"]
