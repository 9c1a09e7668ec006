import asyncio
import socket
from contextlib import aclosing

import pytest

from newt_gateway import feeds
from newt_gateway.adapters.http import server
from newt_gateway.adapters.postgres.sessions import PostgresSessions
from newt_gateway.names import SessionName
from newtcore.ports.live import Frames
from newtinfra.bus.memory import MemoryBus
from support.errors import no_errors_logged
from support.gateway import PATIENCE, TOKEN, open_api, shared_api, until


@pytest.fixture(scope="module")
async def module_api(postgres):
    """Without the periodic check, which would make up for whatever else went wrong."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(feeds, "CHECK_SECONDS", 3600)
        async with shared_api(postgres) as api:
            yield api


def delta(after, text):
    return Frames(after, (b'{"type":"text_delta","text":"%b"}' % text,), stored=False)


class CountingStore(PostgresSessions):
    reads = checks = 0

    async def frames(self, *arguments):
        self.reads += 1
        return await super().frames(*arguments)

    async def heads(self, sessions):
        self.checks += 1
        return await super().heads(sessions)


async def test_a_feed_gives_stored_frames_and_then_new_ones(api):
    event_id = 'a "quoted"\n\\ id\u2028é'
    inbox_id = (await api.post("ana", event_id)).json()["inbox_id"]
    async with api.http.stream("GET", "ana/live") as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        assert (await anext(response.aiter_text())) == (
            'id: 1\ndata: {"type":"received","event_id":"a \\"quoted\\"\\n\\\\ id\u2028é",'
            f'"inbox_id":{inbox_id}}}\n\n'
        )

    async with api.live("ana", params={"cursor": 1}) as feed:
        await api.publish("ana", await api.store_frames("ana", 3))
        await api.post("bo", "elsewhere")
        await api.post("ana", "m2")
        assert await feed.numbers(3) == [2, 3, 4]
        seq, frame = await feed.next()
        assert (seq, frame["event_id"]) == (5, "m2")


async def test_a_reader_that_reconnects_after_every_frame_sees_each_once(api):
    await api.post("ana")
    await api.store_frames("ana", 4)
    seen = [0]
    for _ in range(5):
        async with api.live("ana", params={"cursor": 0}, headers={"last-event-id": str(seen[-1])}) as feed:
            seen += await feed.numbers(1)
    assert seen == [0, 1, 2, 3, 4, 5]

    async def all_unsubscribed():
        return not any(subject.startswith("newt.live.") for subject in api.bus.subjects())

    await until(all_unsubscribed)


@pytest.mark.parametrize("cursor", ["-1", "x", "1.5", "9" * 30])
async def test_a_bad_cursor_is_refused(api, cursor):
    assert (await api.http.get("ana/live", params={"cursor": cursor})).status_code == 400
    assert (await api.http.get("ana/live", headers={"last-event-id": cursor})).status_code == 400


async def test_frames_that_the_bus_loses_repeats_or_cannot_carry_come_once_and_in_order(api):
    await api.post("ana")
    async with api.live("ana") as feed:
        lost, late, early = [await api.store_frames("ana", 2) for _ in range(3)]
        for frames in (early, late, early):
            await api.publish("ana", frames)
        assert await feed.numbers(7) == [1, 2, 3, 4, 5, 6, 7]
        await api.publish("ana", lost)
        await api.publish("ana", await api.store_frames("ana", padding="x" * 600_000))
        assert await feed.numbers(1) == [8]


async def test_pruned_frames_are_skipped_and_a_long_backlog_is_not(api):
    await api.post("ana")
    for _ in range(220):
        await api.store_frames("ana")
    await api.database.execute("DELETE FROM frames WHERE last_seq <= 10")
    async with api.live("ana", params={"cursor": 3}) as feed:
        assert await feed.numbers(211) == list(range(11, 222))

    await api.database.execute("DELETE FROM frames")
    async with api.live("ana") as feed:
        await api.publish("ana", delta(221, b"now"))
        assert await feed.next() == (None, {"type": "text_delta", "text": "now"})


async def test_a_page_of_frames_is_bounded_by_their_plain_size(api):
    await api.post("ana")
    for _ in range(8):
        await api.store_frames("ana", padding="x" * 200_000)
    page = await PostgresSessions(api.database).frames((await api.row("ana"))["id"], 0)
    assert len(page.runs) < 9
    async with api.live("ana", params={"cursor": 0}) as feed:
        assert await feed.numbers(9) == list(range(1, 10))


async def test_text_deltas_have_no_id_and_never_follow_the_frame_that_supersedes_them(api):
    await api.post("ana")
    async with api.live("ana", params={"cursor": 1}) as feed:
        await api.publish("ana", delta(1, b"Hel"))
        await api.publish("ana", await api.store_frames("ana"))
        await api.publish("ana", delta(1, b"lo"))
        await api.post("ana", "m2")
        assert await feed.numbers(3) == [None, 2, 3]


async def test_an_event_that_arrives_during_a_reply_leaves_no_hole_in_its_text(api):
    await api.post("ana")
    await api.store_frames("ana")
    async with api.live("ana") as feed:
        await api.publish("ana", delta(2, b"Hel"))
        await api.post("ana", "m2", policy="queue")
        await api.publish("ana", delta(2, b"lo"))
        await api.publish("ana", await api.store_frames("ana"))
        assert await feed.numbers(6) == [1, 2, None, 3, None, 4]


async def test_feeds_on_another_gateway_learn_at_once_of_a_birth_and_a_delete(api):
    async with open_api(api.database.url, api.bus) as other, other.live("ana") as feed:
        await api.post("ana")
        assert await feed.numbers(1) == [1]
        await api.http.delete("ana")
        assert await feed.next() is None


async def test_an_old_cursor_misses_nothing_of_a_new_session_under_the_key(api):
    await api.post("ana")
    await api.store_frames("ana", 2)
    await api.http.delete("ana")
    for n in range(5):
        await api.post("ana", f"new{n}")
    async with api.live("ana", params={"cursor": 3}) as feed:
        seq, frame = await feed.next()
        assert (seq, frame["event_id"]) == (4, "new0")

    await api.http.delete("ana")
    await api.database.execute("DELETE FROM tombstones")
    async with api.live("ana", params={"cursor": 8}) as before_birth:
        await api.post("ana")
        async with api.live("ana", params={"cursor": 8}) as after_birth:
            assert await before_birth.numbers(1) == await after_birth.numbers(1) == [1]


async def test_without_the_bus_the_periodic_check_finds_a_birth_frames_and_a_delete(api, monkeypatch):
    monkeypatch.setattr(feeds, "CHECK_SECONDS", 0.02)
    async with open_api(api.database.url, MemoryBus()) as deaf, deaf.live("ana") as feed:
        for n in (1, 2):
            await api.post("ana", f"m{n}")
            assert await feed.numbers(1) == [n]
        await api.http.delete("ana")
        assert await feed.next() is None


async def test_feeds_that_keep_up_cost_one_query_between_them(api):
    store = CountingStore(api.database)
    live = feeds.Feeds(store, api.bus, 1000)
    keys = [f"k{n}" for n in range(20)]
    await asyncio.gather(*map(api.post, keys))
    readers = [live.follow(SessionName("assistant", key), 0) for key in keys]
    await asyncio.gather(*map(anext, readers))
    store.reads = store.checks = 0

    await live._check()
    await asyncio.gather(*(api.post(key, "m2") for key in keys))

    assert [[seq for seq, _ in await anext(reader)] for reader in readers] == [[2]] * 20
    assert (store.checks, store.reads) == (1, 0)
    await asyncio.gather(*(reader.aclose() for reader in readers))


async def test_a_slow_reader_has_a_bounded_queue_and_catches_up_from_postgres(api):
    store = CountingStore(api.database)
    await api.post("ana")
    async with aclosing(feeds.Feeds(store, api.bus, 4).follow(SessionName("assistant", "ana"), 0)) as reader:
        await anext(reader)
        for _ in range(10):
            await api.publish("ana", await api.store_frames("ana", 2))
            await api.publish("ana", delta(5, b"no room"))

        assert ([seq for seq, _ in await anext(reader)], store.reads) == ([2, 3, 4, 5], 1)
        assert [seq for seq, _ in await anext(reader)] == list(range(6, 22))


async def test_a_head_request_leaves_its_connection_free(api):
    assert [(await api.http.head("ana/live")).status_code for _ in range(2)] == [200, 200]


async def test_a_quiet_feed_sends_keep_alives(api, monkeypatch):
    monkeypatch.setattr(feeds, "KEEP_ALIVE_SECONDS", 0.01)
    async with api.live("ana") as feed:
        assert [await anext(feed.lines) for _ in range(6)] == [": keep-alive", ""] * 3


async def test_stopping_ends_feeds_cleanly_and_cuts_off_a_reader_that_never_reads(api, monkeypatch, caplog):
    monkeypatch.setattr(server, "_GRACE_SECONDS", 0.5)
    await api.post("big")
    await api.store_frames("big", padding="x" * 8_000_000)
    loop = asyncio.get_running_loop()
    request = "GET /v1/agents/assistant/sessions/{}/live HTTP/1.1\r\nauthorization: Bearer {}\r\n\r\n"

    with no_errors_logged(caplog), socket.socket() as stuck:
        stuck.setblocking(False)
        async with asyncio.timeout(PATIENCE), open_api(api.database.url) as stopping:
            address = ("127.0.0.1", stopping.http.base_url.port)
            await loop.sock_connect(stuck, address)
            await loop.sock_sendall(stuck, request.format("big", TOKEN).encode())
            await loop.sock_recv(stuck, 1)
            reader, writer = await asyncio.open_connection(*address)
            writer.write(request.format("ana", TOKEN).encode())
            await reader.readuntil(b"keep-alive")

    assert (await reader.read()).endswith(b"\r\n0\r\n\r\n")
    writer.close()
