"""A page on another origin, with only a session token."""

import json

ORIGIN = "https://shop.example"


async def test_a_listed_origin_posts_and_follows_the_feed_with_its_token_in_the_query(tight_world):
    agent, http = await tight_world.agent("live"), tight_world.http
    ana = agent.session()
    token = (await ana.request("POST", "/tokens", {}, expect=201))["token"]
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    for origin, allowed in ((ORIGIN, ORIGIN), ("https://other.example", None)):
        async with http.options(f"{ana.path}/events", headers={"Origin": origin, **asking}) as preflight:
            assert preflight.headers.get("Access-Control-Allow-Origin") == allowed

    agent.script("Welcome.")
    headers, frames = {"Origin": ORIGIN, "Authorization": f"Bearer {token}"}, []
    async with (
        http.get(f"{ana.path}/live", params={"token": token}, headers={"Origin": ORIGIN}) as feed,
        http.post(f"{ana.path}/events", json={"id": "m1", "text": "Hi."}, headers=headers) as posted,
    ):
        assert (feed.status, posted.status) == (200, 202)
        assert [each.headers["Access-Control-Allow-Origin"] for each in (feed, posted)] == [ORIGIN] * 2
        while not frames or frames[-1]["type"] != "turn_completed":
            line = await feed.content.readline()
            assert line, "the feed ended"
            if line.startswith(b"data: "):
                frames.append(json.loads(line.removeprefix(b"data: ")))

    assert [frame["text"] for frame in frames if frame["type"] == "reply"] == ["Welcome."]
    assert frames[-1]["event_ids"] == ["m1"] and "usage" not in frames[-1]
    await ana.request("GET", f"/live?token={agent.token}", headers={}, expect=401)
    await agent.session("bo").request("GET", f"/live?token={token}", headers={}, expect=401)
    assert token not in tight_world.newt.log
