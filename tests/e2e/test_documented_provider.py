import re
from pathlib import Path

import httpx

from support.world_agent import read
from support.world_session import TOKEN

PAGE = Path(__file__).parents[2] / "docs" / "context-provider.md"


async def test_the_provider_in_the_docs_runs_a_turn(agent, ana, monkeypatch):
    monkeypatch.setenv("NEWT_APP_TOKEN", TOKEN)
    example = {}
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1], example)
    async with httpx.AsyncClient(transport=httpx.ASGITransport(example["app"]), base_url="http://app") as app:

        async def relay(body):
            asked = agent.requests[-1]
            token = {"authorization": asked.headers["authorization"]}
            answer = (await app.request(asked.verb, f"/{asked.endpoint}", json=body, headers=token)).json()
            # The tests' newt has other model aliases, and its model tells agents apart by instructions.
            ours = {"model": "openai-chat", "instructions": agent.instructions}
            return answer | ours if asked.endpoint == "bootstrap" else answer

        agent.overrides = dict.fromkeys(("bootstrap", "turn", "pages"), relay)
        turn = await ana.turn(read("profile.md"), "Hello.")

        assert turn.results == ["Customer ana"]
        assert "- The shop is closed today." in turn.seen[0].text
        assert len((await pages(app, [[]]))["pages"]) == 1
        assert (await pages(app, [["other"]]))["pages"] == []
        assert (await app.get("/bootstrap")).status_code == 401


async def pages(app, keys):
    headers = {"authorization": f"Bearer {TOKEN}"}
    return (await app.post("/pages", json={"session": "ana", "keys": keys}, headers=headers)).json()
