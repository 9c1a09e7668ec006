"""Behind a transaction-mode PgBouncer, newt says at start what to set, and then works."""

import re
from random import Random

import asyncpg
import pytest
from chaos.app import TOKEN, App
from chaos.audit import audit
from chaos.cluster import CONFIG
from chaos.load import chatting, crowd

from newtinfra.postgres.database import open_database
from newtinfra.settings import Settings, SettingsError
from newtinfra.settings.tables import Database
from support.newt import Newt, NewtExited, until
from support.pgbouncer import pgbouncer


async def test_settings_that_the_pooler_drops_in_silence_are_missed(database_url):
    ignored = "jit,lock_timeout,idle_in_transaction_session_timeout,default_transaction_isolation"
    async with pgbouncer(database_url, f"ignore_startup_parameters = {ignored}") as url:
        with pytest.raises(SettingsError, match="SET lock_timeout = '2500';"):
            async with open_database(url, Settings(database=Database(), routes={}, models={}, agents={})):
                pass


async def test_newt_works_once_what_it_asks_for_is_set(database_url):
    async with App(Random(1)) as app, asyncpg.create_pool(database_url, min_size=1) as direct:

        def newt(url, database=""):
            model, address = app.model.base_url("openai-chat"), f"127.0.0.1:{app.port}"
            config = CONFIG.format(database=database, lease=10, model=model, app=address)
            return Newt(config, {"DATABASE": url, "DIRECT": database_url, "TOKEN": TOKEN})

        async with pgbouncer(database_url) as url:
            with pytest.raises(NewtExited, match="ALTER ROLE") as refusal:
                await newt(url).__aenter__()
        await direct.execute(re.search("ALTER ROLE.*;", str(refusal.value))[0])

        async with pgbouncer(database_url) as url:
            with pytest.raises(NewtExited, match=r"database\.listen_url_env: LISTEN hears nothing"):
                await newt(url).__aenter__()
            async with (
                newt(url, 'listen_url_env = "DIRECT"') as served,
                crowd([served], 16, app.random) as people,
            ):
                async with chatting(people):
                    await until(lambda: all(person.turns for person in people))
                report = await audit(direct.fetch, app, people)
                assert not re.search("Postgres:|Traceback", served.log)
    assert report.findings == {}
