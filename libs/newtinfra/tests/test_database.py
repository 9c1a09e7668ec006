"""Migrations and reconnecting, on real Postgres."""

import asyncio
import ssl
from contextlib import closing, suppress
from functools import partial

import asyncpg
import pytest
from msgspec.structs import replace
from yarl import URL

from newtcore.errors import Unavailable
from newtinfra.postgres import database as module
from newtinfra.postgres import watchdog
from newtinfra.postgres.database import open_database
from newtinfra.postgres.urls import connect_arguments
from newtinfra.settings import Settings, SettingsError
from newtinfra.settings.tables import Database
from support.network import Wire
from support.world_session import eventually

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


@pytest.fixture
def alert(monkeypatch):
    """The watchdog looks often."""
    monkeypatch.setattr(watchdog, "_PAUSE_SECONDS", 0.02)
    monkeypatch.setattr(watchdog, "_TICK_SECONDS", 0.1)


async def trouble(database):
    try:
        await database.check_writable()
    except Unavailable as error:
        return str(error)


async def writable_again(database):
    async def look():
        return not await trouble(database)

    await eventually(look)


async def test_statements_fail_while_packets_vanish_and_work_once_they_arrive(
    database_url, alert, monkeypatch
):
    monkeypatch.setattr(module, "_CONNECT_SECONDS", 3600)  # so that only the watchdog can end the wait
    monkeypatch.setattr(module, "_COMMAND_SECONDS", 3600)
    settings = replace(SETTINGS, database=Database(max_connections=3))
    async with Wire.to_postgres(database_url) as wire, open_database(wire.url, settings) as database:
        await database.check_writable()
        listener = await database.connect(wire.url)

        wire.swallow()

        # One has a connection, two are opening theirs, and the others queue.
        assert await asyncio.gather(*(trouble(database) for _ in range(9))) == [watchdog.SILENT] * 9
        assert listener.is_closed()
        wire.flow()
        await writable_again(database)
        async with database.transaction(), database.transaction(), database.transaction():
            pass  # the pool has lost no place


async def test_a_slow_statement_is_no_silence(database_url, alert):
    async with open_database(database_url, SETTINGS) as database:
        assert await database.fetchval("SELECT 1 FROM pg_sleep(0.7)") == 1


async def test_no_connection_to_a_read_only_server_is_kept(database_url):
    admin = await asyncpg.connect(database_url)
    name = await admin.fetchval("SELECT current_database()")
    async with open_database(database_url, SETTINGS) as database:
        listener = await database.connect(database_url)
        await admin.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        assert await trouble(database) == watchdog.READ_ONLY  # a new connection
        await admin.execute(f"ALTER DATABASE {name} RESET ALL")
        await writable_again(database)

        await database.execute("SET default_transaction_read_only = on")  # one that is open

        assert "read-only" in await trouble(database)
        assert listener.is_closed()
        await writable_again(database)
    await admin.close()


async def test_health_remembers_a_full_disk_until_there_is_room(database_url, monkeypatch):
    async with open_database(database_url, SETTINGS) as database:
        with pytest.raises(Unavailable):
            await database.execute("DO $$ BEGIN RAISE disk_full; END $$")

        assert "space" in await trouble(database)
        monkeypatch.setattr(module, "_DISK_FULL_SECONDS", 0)
        await database.execute(
            "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;"
            "CREATE TRIGGER no_room BEFORE INSERT ON prefixes EXECUTE FUNCTION no_room()"
        )
        assert "disk_full" in await trouble(database)
        await database.execute("DROP TRIGGER no_room ON prefixes")
        assert await trouble(database) is None


async def test_a_migration_by_a_newer_newt_stops_all_but_running_turns(database_url, alert):
    async with open_database(database_url, SETTINGS) as database:
        await database.execute("INSERT INTO newt_migrations VALUES (9999)")

        assert "migration 9999" in await eventually(lambda: trouble(database))
        assert await database.for_running_turns().fetchval("SELECT count(*) FROM sessions") == 0


async def test_a_url_with_parameters_for_other_clients_works(database_url):
    query = (
        "channel_binding=require&connect_timeout=10&keepalives=1&pgbouncer=true&options=-c%20work_mem%3D7MB"
    )
    async with open_database(
        f"{database_url}{'&' if '?' in database_url else '?'}{query}", SETTINGS
    ) as database:
        assert await database.fetchval("SHOW work_mem") == "7MB"


@pytest.mark.parametrize("query", ["sslmode=require&channel_binding=require", "sslrootcert=system"])
def test_a_url_that_asks_for_a_proven_server_has_its_certificate_checked(query, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", __file__)
    arguments = connect_arguments(f"postgresql://db.example.com/newt?{query}&connect_timeout=9", 5)
    assert URL(arguments["dsn"]).query == {"sslmode": "verify-full", "sslrootcert": __file__}
    assert arguments["timeout"] == 9


def test_jdbcs_word_for_tls_requires_it():
    assert (
        connect_arguments("postgresql://db/newt?ssl=true", 5)["dsn"] == "postgresql://db/newt?sslmode=require"
    )


async def test_an_untrusted_certificate_is_named_as_the_cause(certify):
    certificate, tls = certify(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate["cert"], certificate["key"])

    async def offer_tls(reader, writer):
        await reader.readexactly(8)
        writer.write(b"S")
        with closing(writer), suppress(OSError):
            await writer.start_tls(tls)

    async with await asyncio.start_server(offer_tls, "127.0.0.1") as server:
        url = f"postgresql://newt@127.0.0.1:{server.sockets[0].getsockname()[1]}/newt?sslrootcert=system"
        with pytest.raises(Unavailable, match=r"certificate is refused \(self.signed.*sslrootcert"):
            async with open_database(url, SETTINGS):
                pass
