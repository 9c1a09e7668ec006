"""Migrations and reconnecting, on real Postgres."""

import asyncio
from functools import partial

import pytest
from msgspec.structs import replace

from newtcore.errors import Unavailable
from newtinfra.postgres import database as module
from newtinfra.postgres.database import open_database
from newtinfra.settings import Settings, SettingsError
from newtinfra.settings.tables import Database
from support.network import Wire

SETTINGS = Settings(database=Database(), routes={}, models={}, agents={})


async def test_processes_that_start_together_migrate_once(database_url):
    async def start():
        async with open_database(database_url, SETTINGS) as database:
            return await database.fetchval("SELECT count(*) FROM sessions")

    assert await asyncio.gather(*(start() for _ in range(5))) == [0] * 5


async def test_a_database_from_a_newer_newt_is_refused(database_url):
    async with open_database(database_url, SETTINGS) as database:
        await database.execute("INSERT INTO newt_migrations VALUES (9999)")
    with pytest.raises(SettingsError, match="migration 9999"):
        async with open_database(database_url, SETTINGS):
            pass


async def test_a_server_that_falls_silent_keeps_no_connection_of_the_pool(database_url, monkeypatch):
    settings = replace(SETTINGS, database=Database(max_connections=1))
    monkeypatch.setattr(module, "_COMMAND_SECONDS", 0.1)
    async with Wire.to_postgres(database_url) as wire, open_database(wire.url, settings) as database:
        backend = partial(database._pool.fetchval, "SELECT pg_backend_pid()", timeout=60)
        before = await backend()
        stalled = asyncio.create_task(wire.stall_at(b"never arrives"))
        with monkeypatch.context() as patch, pytest.raises(Unavailable):
            patch.setattr(module, "_CONNECT_SECONDS", 0.1)
            await database.fetchval("SELECT 'never arrives'")
        await stalled
        wire.flow()
        assert await backend() != before
