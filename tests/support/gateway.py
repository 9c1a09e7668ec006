"""A gateway in the test's own process, on real Postgres, and the few writes that a runner would make."""

import asyncio
import json
import os
import uuid
from contextlib import asynccontextmanager
from unittest import mock

import asyncpg
import httpx
from msgspec.structs import replace

from newt_gateway.service import open_gateway
from newtapi.records import EventRef, WebhookBody
from newtcore.codec import encode
from newtcore.ports.live import Frames, live_subject
from newtcore.prompt.layers import write_block
from newtcore.prompt.messages import user_text
from newtcore.session.state import SessionState
from newtinfra.bus.memory import MemoryBus
from newtinfra.postgres.compression import compress
from newtinfra.postgres.database import open_database
from newtinfra.settings.agents import Agent
from newtinfra.settings.tables import Limits, Server
from support.grpc_api import open_rpc
from support.stores import PATIENT

TOKEN, OLD_TOKEN, OTHER_TOKEN = "the-token", "the-old-token", "another-token"
PATIENCE = 30

SETTINGS = replace(
    PATIENT,
    server=Server(listen="127.0.0.1:0", grpc_listen="127.0.0.1:0"),
    agents={
        "assistant": Agent(token_env="GATEWAY_TOKEN", previous_token_env="GATEWAY_OLD", collect_seconds=60),
        "canary": Agent(token_env="GATEWAY_TOKEN"),
        "other": Agent(token_env="GATEWAY_OTHER"),
    },
)
_SECRETS = {"GATEWAY_TOKEN": TOKEN, "GATEWAY_OLD": OLD_TOKEN, "GATEWAY_OTHER": OTHER_TOKEN}


def bearer(token):
    return {"authorization": f"Bearer {token}"}


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not await condition():
            await asyncio.sleep(0.005)


@asynccontextmanager
async def open_api(database_url, bus=None, *, server=(), secrets=(), **limits):
    settings = replace(SETTINGS, server=replace(SETTINGS.server, **dict(server)), limits=Limits(**limits))
    bus = bus or MemoryBus()
    with mock.patch.dict(os.environ, _SECRETS | dict(secrets)):
        async with (
            open_database(database_url, settings) as database,
            open_gateway(settings, database, bus) as (url, address),
            httpx.AsyncClient(
                base_url=f"{url}/v1/agents/assistant/sessions",
                headers=bearer(TOKEN),
                timeout=PATIENCE,
                trust_env=False,
                verify=False,  # plain HTTP, and loading certificates is slow
            ) as http,
            open_rpc(address, TOKEN, agent="assistant") as rpc,
        ):
            yield Api(url, http, database, bus, rpc)


@asynccontextmanager
async def shared_api(postgres):
    """For a module's tests, with `Api.clear` between them."""
    url = await postgres.create_database()
    async with open_api(url) as api:
        yield api
    await postgres.drop_database(url)


class Api:
    def __init__(self, url, http, database, bus, rpc):
        self.rpc = rpc
        self.url, self.http, self.database, self.bus = url, http, database, bus

    async def tables(self):
        rows = await self.database.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        return [
            name
            for (name,) in rows
            if name not in ("newt_migrations", "newt_functions", "token_secret", "pseudonym_secret")
        ]

    async def clear(self):
        await self.database.execute(";".join(f"DELETE FROM {name}" for name in await self.tables()))
        return self

    async def post(self, key, event_id="m1", text="Hello.", **fields):
        return await self.http.post(f"{key}/events", json={"id": event_id, "text": text, **fields})

    async def get(self, path, **query):
        response = await self.http.get(path, params=query)
        assert response.status_code == 200, response.text
        return response.json()

    async def event_ids(self, key, state="pending"):
        return [event["id"] for event in (await self.get(f"{key}/events", state=state))["events"]]

    async def texts(self, key, **query):
        entries = (await self.get(f"{key}/history", **query))["entries"]
        return [entry["entry"]["parts"][0]["text"] for entry in entries]

    @asynccontextmanager
    async def live(self, key, **options):
        async with self.http.stream("GET", f"{key}/live", **options) as response:
            assert response.status_code == 200
            yield Reader(response)

    async def row(self, key):
        return await self.database.fetchrow("SELECT *, now() FROM sessions WHERE key = $1", key)

    async def update(self, key, assignments, *arguments):
        await self.database.execute(f"UPDATE sessions SET {assignments} WHERE key = $1", key, *arguments)

    async def lease(self, key, seconds=60):
        await self.update(key, "owner = 'a-runner', epoch = 1, due_at = now() + $2 * interval '1s'", seconds)

    async def settle(self, event_id, state):
        await self.database.execute(
            "UPDATE events SET state = $2, error = CASE WHEN $2 = 'dead' THEN 'it failed' END WHERE id = $1",
            event_id,
            state,
        )

    async def commit(self, key, *messages, checkpoint=None, live_from=None):
        """Append a turn's block. Gives the turn's id."""
        turn = uuid.uuid4()
        await self.database.execute(
            """
            WITH s AS (
                UPDATE sessions SET blocks = blocks + 1, history_entries = history_entries + $3::int
                WHERE key = $1 RETURNING *
            )
            INSERT INTO history (session_id, block, turn, first_seq, entries, body, checkpoint, live_from)
            SELECT id, blocks - 1, $2, history_entries - $3, $3, $4, $5, $6 FROM s
            """,
            key,
            turn,
            len(messages),
            write_block(user_text(each) if isinstance(each, str) else each for each in messages),
            checkpoint,
            live_from,
        )
        return str(turn)

    async def ask(self, key, *questions):
        await self.update(key, "memory = $2", encode(SessionState(questions)))
        await self.database.execute(
            """
            INSERT INTO approvals (session_id, id, agent, approver, asked_at, expires_at)
            SELECT s.id, q, agent, 'model', '2027-01-01Z', '2127-01-08Z' FROM sessions s, unnest($2::text[]) q
            WHERE key = $1 ON CONFLICT DO NOTHING
            """,
            *(key, [question.id for question in questions]),
        )

    async def queue_webhook(self, key, number, attempts=0, error=None, due=None):
        body = WebhookBody(
            "assistant", key, f"turn-{number}", "completed", (EventRef("m1", None),), "Hi.", {}
        )
        await self.database.execute(
            """
            INSERT INTO webhooks (session_id, agent, number, attempts, last_error, due_at, body)
            SELECT id, agent, $2, $3, $4, $5, $6 FROM sessions WHERE key = $1
            """,
            *(key, number, attempts, error, due, encode(body)),
        )

    async def token(self, key, **fields):
        response = await self.http.post(f"{key}/tokens", json=fields)
        assert response.status_code == 201, response.text
        return response.json()["token"]

    async def store_frames(self, key, count=1, padding="", frames=()):
        """One write's frames, not yet published."""
        lines = tuple(map(encode, frames or [{"type": "tool_progress", "message": padding}] * count))
        last_seq = await self.database.fetchval(
            """
            WITH s AS (UPDATE sessions SET live_seq = live_seq + $2 WHERE key = $1 RETURNING id, live_seq)
            INSERT INTO frames (session_id, last_seq, lines) SELECT id, live_seq, $3 FROM s RETURNING last_seq
            """,
            key,
            len(lines),
            compress(b"\n".join(lines)),
        )
        return Frames(last_seq, lines)

    async def publish(self, key, frames):
        await self.bus.publish(live_subject((await self.row(key))["id"]), frames.pack())

    @asynccontextmanager
    async def transaction(self):
        """On a connection of its own, with none of the pool's timeouts."""
        connection = await asyncpg.connect(self.database.url)
        try:
            async with connection.transaction():
                yield connection
        finally:
            await connection.close()

    async def until_blocked(self, statements=1):
        waiting = """
        SELECT count(*) >= $1 FROM pg_stat_activity
        WHERE datname = current_database() AND wait_event_type = 'Lock'
        """
        await until(lambda: self.database.fetchval(waiting, statements))


class Reader:
    def __init__(self, response):
        self.response = response
        self.lines = response.aiter_lines()

    async def next(self):
        """The next frame's number and data, or None when the feed has ended."""
        seq = None
        async with asyncio.timeout(PATIENCE):
            async for line in self.lines:
                field, _, value = line.partition(": ")
                if field == "id":
                    seq = int(value)
                elif field == "data":
                    return seq, json.loads(value)
        return None

    async def numbers(self, count):
        return [(await self.next())[0] for _ in range(count)]
