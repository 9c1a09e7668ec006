"""Search of history, on real Postgres."""

import asyncio

import asyncpg
import pytest

from newtapi.content import ToolCall, ToolResult
from newtcore.errors import Unavailable
from newtcore.prompt.layers import write_block
from newtcore.prompt.messages import Message, user_text
from newtinfra.postgres import history_search
from newtinfra.postgres.database import open_database
from newtinfra.postgres.history_search import HistorySearch
from support.stores import PATIENT

FILLER = [f"Nothing much happened on day {day}." for day in range(6)]


class Sessions:
    def __init__(self, database):
        self.database = database
        self.searcher = HistorySearch(database)

    async def say(self, *messages, key="ana"):
        await self.database.execute("SELECT create_sessions(ARRAY['a'], ARRAY[$1])", key)
        for each in messages:
            block = write_block([user_text(each) if isinstance(each, str) else each])
            await self.database.execute(
                "SELECT append_outside_turn(lock_session('a', $1), 1, $2)", key, block
            )

    async def hits(self, *queries, key="ana", limit=10):
        session_id = await self.database.fetchval("SELECT id FROM sessions WHERE key = $1", key)
        return (await self.searcher.search(session_id, queries, limit)).hits

    async def stored(self):
        return await self.database.fetchval("SELECT count(*) FROM history_terms")


@pytest.fixture
async def sessions(database_url, monkeypatch):
    monkeypatch.setattr(history_search, "_SEGMENT_BLOCKS", 4)
    async with open_database(database_url, PATIENT) as database:
        yield Sessions(database)


async def test_a_word_is_found_in_any_script_accent_or_form(sessions):
    said = {
        "I am allergic to peanuts": ["allergies", "PEANUT", "what is the allergy?"],
        "Nous étions au café de Łódź": ["cafe", "cafe\u0301s", "lodz", "etions"],
        "Tengo dos reuniones": ["reunión"],
        "Ich wohne in der Hauptstraße": ["wohnen", "hauptstrasse"],
        "Я купила новую кошку": ["кошка", "купил"],
        "我对花生过敏。我的猫很胖": ["花生", "猫", "过敏吗"],
        "来週、東京のホテルを予約しました": ["ﾎﾃﾙ", "東京", "予約する"],
        "서울에서 만나요": ["서울"],
        "قرأت الكتاب": ["كتاب"],
        "मुझे किताबें पसंद हैं": ["किताब"],
        "Order 123456": ["123456"],
        "Order 123457": ["#123457"],
        "x " * 20_000 + "zebra": ["zebras"],
    }
    done = Message("assistant", (ToolCall("c", "book_table", {"note": ["by the\nwindow"]}),))
    await sessions.say(*said, done, Message("user", (ToolResult("c", "Reserved at Ramiro", False),)))
    for seq, queries in enumerate([*said.values(), ["booked", "window"], ["ramiro"]]):
        for query in queries:
            assert await sessions.hits(query) == [seq], query
    for query in ("giraffe", "?!", "'; --"):
        assert await sessions.hits(query) == []


async def test_words_nearby_and_rare_words_count_and_each_wording_has_its_best_hit(sessions):
    await sessions.say("Which wine did you like?", "The red one", *FILLER, "The red bus", *FILLER, "A dog")
    assert await sessions.hits("red") == [8, 1]
    assert await sessions.hits("red wine") == [1, 0, 8]
    assert (await sessions.hits("day dog"))[0] == 15
    assert await sessions.hits("day 3", "dog", limit=2) == [12, 15]


async def test_a_search_finds_what_no_index_covers_yet_and_stores_the_full_segments(sessions):
    await sessions.say("apple", *FILLER)
    assert await sessions.stored() == 0
    assert await sessions.hits("apple") == [0]
    assert (stored := await sessions.stored()) > 0
    await sessions.say(*FILLER, "apple")
    sessions.searcher = HistorySearch(sessions.database)
    assert await sessions.hits("apple") == await sessions.hits("apple") == [13, 0]
    assert await sessions.stored() == 3 * stored


async def test_a_segment_that_could_not_be_stored_leaves_no_hole(sessions, monkeypatch):
    await sessions.say("apple", *FILLER, *FILLER)
    execute = sessions.database.execute

    async def fail_once(*arguments):
        monkeypatch.setattr(sessions.database, "execute", execute)
        raise Unavailable("the disk is full")

    monkeypatch.setattr(sessions.database, "execute", fail_once)
    assert await sessions.hits("apple") == await sessions.hits("apple") == [0]


async def test_a_fork_finds_what_it_copied_also_after_its_source_is_erased(sessions):
    await sessions.say("apple", *FILLER, "pear", *FILLER)
    assert await sessions.hits("pear") == [7]
    await sessions.database.execute(
        "SELECT fork_session('a', 'ana', 'a', 'bo', (SELECT turn FROM history WHERE block = 5),"
        " false, false, NULL)"
    )
    await sessions.database.execute("SELECT delete_session('a', 'ana', false)")
    # The fork has the first segment, and not those that reach past its end.
    segments = await sessions.database.fetch("SELECT DISTINCT until_seq FROM history_terms")
    assert [row[0] for row in segments] == [4]
    await sessions.say("plum")
    assert await sessions.hits("apple pear plum") == [0]
    assert await sessions.hits("apple pear plum", key="bo") == [0]


@pytest.mark.parametrize("first", ["erasure", "indexing"])
async def test_no_term_outlives_a_session_that_is_erased_during_a_search(sessions, database_url, first):
    await sessions.say("apple", *FILLER)
    erase = "SELECT delete_session('a', 'ana', false)"
    rival = await asyncpg.connect(database_url)
    async with rival.transaction():
        if first == "erasure":
            await rival.execute(erase)
            second = asyncio.create_task(sessions.hits("apple"))
        else:
            session_id = await rival.fetchval("SELECT id FROM sessions")
            await rival.execute(history_search._STORE, session_id, "whole", 4, [b""])
            second = asyncio.create_task(sessions.database.execute(erase))
        while not (second.done() or await rival.fetchval("SELECT bool_or(NOT granted) FROM pg_locks")):
            await asyncio.sleep(0.01)
    await rival.close()
    await second
    assert await sessions.stored() == 0
