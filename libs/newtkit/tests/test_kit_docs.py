"""The examples of docs/app-kit.md and docs/tools.md, run as they stand."""

import logging
import re
from pathlib import Path

import pytest
from mcp.extensions.skills.client import SkillsClientExtension

from newtkit.app import serve
from newtkit.client import Client
from newtkit.scripted import Call, Reply
from support.kit import NO, TOKEN, YES, calling, running_newt, text

DOCS = Path(__file__).parents[3] / "docs"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


def run(page):
    names = {"__name__": "example"}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), names)
    return names


@pytest.fixture(autouse=True)
def readers_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEWT_APP_TOKEN", TOKEN)
    monkeypatch.setenv("STATE_KEY", "k" * 32)
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)  # `MCPServer` calls it


def read_then(path, finish):
    def script(seen):
        return (
            finish(seen.results[-1].content)
            if seen.step
            else Reply(calls=[Call("read_file", {"path": path})])
        )

    return script


async def test_the_first_agent_answers_the_clients_example(postgres, capsys):
    example = run("app-kit.md")
    example["store"].query("INSERT INTO orders VALUES ('ana', 'kettle', 'shipped')")
    script = read_then(
        "orders.md", lambda page: Reply(calls=[Call("send_message", {"text": page}), Call("end_turn")])
    )
    [config] = blocks("app-kit.md", "toml")
    async with (
        serve(example["app"]) as app,
        running_newt(postgres, script, config.replace("http://127.0.0.1:8000", f"{app}/shop")) as (
            url,
            model,
        ),
    ):
        for _ in range(2):  # the second must not stop at the first's turn
            await example["ask"](url)
    assert example["store"].query("SELECT * FROM outbox") == [("ana", "# Orders\n- kettle: shipped\n")] * 2
    assert "Write plain text." in model.seen[0].system and "no delivery dates" in model.seen[0].text
    assert capsys.readouterr().out.count("Where is my kettle?") == 1 + 2


@pytest.mark.parametrize(
    "app", [lambda e: e["kit_app"], lambda e: e["sdk"].streamable_http_app()], ids=["kit", "sdk"]
)
async def test_the_outward_tool_acts_once_and_the_approval_outlives_a_restart(app):
    example = run("tools.md")
    async with calling(app(example)) as newt:
        results = [await newt.call("send_message", {"text": "Hi"}, key="same") for _ in range(2)]
        state = (await newt.call("pay", {"euros": 70})).request_state
    async with calling(app(run("tools.md"))) as newt:
        assert (await newt.call("pay", {"euros": 70}, input_responses=NO, request_state=state)).is_error
        assert (
            text(await newt.call("pay", {"euros": 70}, input_responses=YES, request_state=state)) == "Paid."
        )
    assert [(text(each), each.meta["newt/summary"]) for each in results] == [
        ("Sent.", "Told the customer.")
    ] * 2
    assert example["store"].query("SELECT * FROM outbox") == [("ana", "Hi")]
    assert example["store"].query("SELECT * FROM payments") == [("ana", 70)]


async def test_both_skills_are_the_same_skill():
    example, listings = run("tools.md"), []
    for app in (example["kit_app"], example["library"].streamable_http_app()):
        async with calling(app) as newt:
            listings.append((await newt.client.extension(SkillsClientExtension).list_skills()).skills)
    assert listings[0] == listings[1] and listings[0][0].name == "refunds"


@pytest.mark.parametrize("app", ["kit_app", "sdk_app"])
async def test_an_mcp_only_agent_reads_its_sessions_page(postgres, app):
    example = run("tools.md")
    example["store"].query("INSERT INTO payments VALUES ('ana', 12), ('bob', 99)")
    await example["on_bank_transfer"]("ana")
    script = read_then("payments.md", lambda page: Reply(page, [Call("end_turn")]))
    [config] = blocks("tools.md", "toml")
    async with (
        serve(example[app]) as app_url,
        running_newt(postgres, script, config.replace("http://127.0.0.1:8000", app_url)) as (url, _),
        Client(url, "bank") as client,
    ):
        ana = client.session("ana")
        await ana.send("What did I pay?", id="m1")
        await ana.wait("m1")
        assert (await ana.history())[-1].entry.parts[0].text == "[[12]]"
