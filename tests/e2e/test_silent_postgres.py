"""What a caller sees while every packet to Postgres vanishes, and no connection is reset."""

import asyncio

from support.network import Wire
from support.world import World
from support.world_session import eventually


async def test_posts_are_refused_and_are_answered_once_postgres_is_heard_again(database_url):
    async with Wire.to_postgres(database_url) as wire, World(wire.url) as world:
        agent = await world.agent()
        agent.otherwise = "Hi."
        people = [agent.session(f"p{number}") for number in range(5)]
        event = {"id": "e1", "text": "Hello."}

        wire.swallow()
        await asyncio.gather(*(each.request("POST", "/events", event, expect=503) for each in people))
        wire.flow()

        async def accepted():
            return "inbox_id" in await people[0].request("POST", "/events", event, expect=None)

        await eventually(accepted)
        await people[0].completed("e1")
        assert await people[0].history() == ["user: Hello.", "assistant: Hi."]
        await people[0].close()
