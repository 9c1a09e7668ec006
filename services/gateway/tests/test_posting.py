import asyncio
import codecs
import json
from datetime import timedelta
from urllib.parse import quote

import pytest

from support.gateway import OLD_TOKEN, OTHER_TOKEN, TOKEN, bearer, open_api
from support.servers import Postgres

FUTURE = "2999-01-01T09:00:00+01:00"
PAST = "2001-01-01T00:00:00Z"


def assert_refused(response, status, cause):
    assert response.status_code == status, response.text
    assert list(response.json()) == ["error"]
    assert cause in response.json()["error"]


async def test_an_accepted_event_is_stored_and_due(api):
    fields = {"kind": "signal", "policy": "queue", "priority": "background", "meta": {"z": 1, "a": [2**70]}}
    response = await api.post("ana", **fields)

    [event] = (await api.get("ana/events"))["events"]
    assert (response.status_code, response.json()) == (
        202,
        {"inbox_id": event["inbox_id"], "duplicate": False},
    )
    assert json.dumps({name: event[name] for name in fields}) == json.dumps(fields)
    expected = {
        "lease_owner": None,
        "lease_epoch": 0,
        "pending_events": 1,
        "history_entries": 0,
        "live_seq": 1,
    }
    assert expected.items() <= (await api.get("ana")).items()
    row = await api.row("ana")
    assert (row["due_at"] <= row["now"], row["lane"], row["last_event"]) == (True, 1, event["inbox_id"])


async def test_a_repeated_id_is_accepted_and_not_queued_again(api):
    first = (await api.post("ana")).json()["inbox_id"]
    await api.settle("m1", "consumed")

    assert (await api.post("ana")).json() == {"inbox_id": first, "duplicate": True}
    other = await api.post("ana", text="Something else.")
    assert (other.status_code, other.json()) == (
        202,
        {"inbox_id": first, "duplicate": True, "conflict": True},
    )
    assert await api.event_ids("ana") == []
    assert (await api.post("bo")).json()["duplicate"] is False


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "`id`"),
        (b"[]", "object"),
        (b"id=m1&text=hi", "must be JSON"),
        ('{"id": "m1", "text": "hi"}'.encode("utf-16"), "UTF-8"),
        ('{"id": "m1", "text": "olá"}'.encode("latin-1"), "UTF-8"),
        (b'{"id": "m1"}', "`text`"),
        (b'{"id": 1, "text": "hi"}', "$.id"),
        (b'{"id": "", "text": "hi"}', "1 to 200 bytes"),
        (f'{{"id": "{"é" * 101}", "text": "hi"}}'.encode(), "1 to 200 bytes"),
        (rb'{"id": "a\u0000", "text": "hi"}', "NUL"),
        (rb'{"id": "a\ud83d", "text": "hi"}', "lone surrogate"),
        (b'{"id": "newt/answer/q", "text": "hi"}', "must not start"),
        (rb'{"id": "m1", "text": " \n\u3000"}', "blank"),
        (b'{"id": "m1", "text": "hi", "colour": 1}', "colour"),
        (b'{"id": "m1", "text": "hi", "by_agent": true}', "by_agent"),
        (b'{"id": "m1", "text": "hi", "answer": {"question": "q", "answers": {}}}', "answer"),
        (b'{"id": "m1", "text": "hi", "kind": "note"}', "$.kind"),
        (b'{"id": "m1", "text": "hi", "policy": "now"}', "$.policy"),
        (b'{"id": "m1", "text": "hi", "priority": "high"}', "$.priority"),
        (b'{"id": "m1", "text": "hi", "deliver_at": "2030-01-01T09:00:00"}', "timezone"),
        (b'{"id": "m1", "text": "hi", "deliver_at": "0001-01-01T00:00:00+01:00"}', "years"),
        (b'{"id": "m1", "text": "hi", "meta": 1e999}', "$.meta"),
        pytest.param(
            b'{"id": "m1", "text": "hi", "meta": ' + b"[" * 64 + b"]" * 64 + b"}", "64 deep", id="65"
        ),
        pytest.param(b"[" * 1_000_000, "64 deep", id="a million"),
    ],
)
async def test_a_bad_body_is_refused_with_its_cause_and_stores_nothing(api, body, cause):
    assert_refused(await api.http.post("ana/events", content=body), 400, cause)
    assert await api.row("ana") is None


async def test_a_body_is_json_under_any_content_type_and_after_a_byte_order_mark(api):
    body = (
        codecs.BOM_UTF8 + b'{\r\n"id": "m1",\r\n"text": "hi",\r\n"meta": ' + b"[" * 63 + b"]" * 63 + b"}\r\n"
    )
    response = await api.http.post("ana/events", content=body, headers={"content-type": "text/plain"})
    assert response.status_code == 202


async def test_nul_and_half_an_emoji_are_repaired_in_text_and_meta(api):
    body = rb'{"id": "\ufffd", "text": "a\u0000b\ud83d \ud83d\ude00", "meta": {"\u0000": "\udc00"}}'
    await api.http.post("ana/events", content=body)

    [event] = (await api.get("ana/events"))["events"]
    assert (event["id"], event["text"], event["meta"]) == (
        "\ufffd",
        "a\ufffdb\ufffd 😀",
        {"\ufffd": "\ufffd"},
    )


@pytest.mark.parametrize("key", ["", "a%2Fb", "a%00", "%ED%A0%BD", "%FF", "k" * 201, quote("é" * 101)])
async def test_a_bad_key_is_refused(api, key):
    response = await api.post(f"{api.url}/v1/agents/assistant/sessions/{key}")
    assert_refused(response, 400, "session key")


async def test_any_other_key_names_its_own_session(api):
    keys = [">", "*", "a b", "a+b", "+351 912", "a%2Fb", "a?b#c", "'; --", "a\nb", "ana", "Ana", "é" * 100]
    for key in keys:
        assert (await api.post(quote(key, safe=""))).json()["duplicate"] is False
        assert (await api.get(quote(key, safe="")))["key"] == key
    assert_refused(await api.http.delete("ana%2Fevents%2Fm1"), 400, "`/`")


async def test_only_the_agents_own_tokens_are_accepted(api):
    async def status(agent, headers):
        url = f"{api.url}/v1/agents/{agent}/sessions/ana/events"
        return (await api.http.post(url, json={"id": "m1", "text": "hi"}, headers=headers)).status_code

    for wrong in ("", "Bearer", f"Basic {TOKEN}", TOKEN, f"Bearer {OTHER_TOKEN}", b"Bearer \xff"):
        assert await status("assistant", {"authorization": wrong}) == 401
    assert await status("nobody", bearer(TOKEN)) == 401
    assert await status("canary", bearer(OLD_TOKEN)) == 401
    assert await api.row("ana") is None
    assert await status("assistant", bearer(OLD_TOKEN)) == 202
    assert await status("assistant", {"authorization": f"bearer  {TOKEN}"}) == 202


async def test_unknown_routes_and_methods_get_the_same_kind_of_error(api):
    assert_refused(await api.http.get("ana/nothing"), 404, "not found")
    assert_refused(await api.http.put("ana/events"), 405, "not allowed")


@pytest.mark.parametrize(
    ("rest", "status", "cause"),
    [
        (b"content-length: 1048577\r\n\r\n", b"413", b"limits.request_bytes"),
        (b"transfer-encoding: chunked\r\n\r\n200000\r\n" + b" " * 1048577, b"413", b"limits.request_bytes"),
        (b"x-long: " + b"x" * 65536, b"400", b"headers are larger"),
    ],
    ids=["declared", "chunked", "headers"],
)
async def test_a_request_that_is_too_large_is_refused_before_it_ends(api, rest, status, cause):
    reader, writer = await asyncio.open_connection("127.0.0.1", api.http.base_url.port)
    head = f"POST /v1/agents/assistant/sessions/ana/events HTTP/1.1\r\nauthorization: Bearer {TOKEN}\r\n"
    writer.write(head.encode() + rest)
    answer = await reader.readuntil(b'"}')
    writer.close()
    assert answer.split()[1] == status
    assert cause in answer


async def test_pending_events_and_timers_each_have_their_own_limit(database_url):
    async with open_api(database_url, pending_events=2) as api:
        for n in range(2):
            assert (await api.post("ana", f"t{n}", deliver_at=FUTURE)).status_code == 202
        assert_refused(await api.post("ana", "t2", deliver_at=FUTURE), 429, "2 scheduled events")

        posts = await asyncio.gather(*(api.post("ana", f"m{n}") for n in range(6)))
        assert sorted(post.status_code for post in posts) == [202] * 2 + [429] * 4
        full = await api.post("ana", "late", deliver_at=PAST)
        assert_refused(full, 429, "2 pending events")
        assert int(full.headers["retry-after"]) > 0

        held = (await api.event_ids("ana"))[0]
        assert (await api.post("ana", held)).json()["duplicate"] is True
        await api.settle(held, "consumed")
        assert (await api.post("ana", "late")).status_code == 202


async def test_a_timer_waits_for_its_time_and_never_steers(api):
    await api.post("ana", "later", deliver_at=FUTURE)
    assert (await api.row("ana"))["due_at"].isoformat() == "2999-01-01T08:00:00+00:00"

    await api.post("ana", "overdue", deliver_at=PAST, policy="collect")
    assert (await api.event_ids("ana"), await api.event_ids("ana", "scheduled")) == (["overdue"], ["later"])
    assert await api.database.fetchval("SELECT count(*) FROM events WHERE steers OR hold IS NOT NULL") == 0


async def test_collected_events_wait_for_quiet_and_a_steer_does_not(api):
    for n in range(2):
        await api.post("ana", f"c{n}", policy="collect")
    last = await api.database.fetchval("SELECT received_at FROM events WHERE id = 'c1'")
    assert (await api.row("ana"))["due_at"] == last + timedelta(seconds=60)

    await api.post("ana", "now")
    row = await api.row("ana")
    assert row["due_at"] <= row["now"]
    assert await api.database.fetchval("SELECT array_agg(id) FROM events WHERE steers") == ["now"]


async def test_a_person_who_is_never_quiet_waits_at_most_five_times_collect_seconds(api):
    await api.post("ana", "first", policy="collect")
    earlier = "UPDATE events SET received_at = received_at - interval '290 seconds' RETURNING received_at"
    first = await api.database.fetchval(earlier)

    await api.post("ana", "latest", policy="collect")

    assert (await api.row("ana"))["due_at"] == first + timedelta(seconds=300)


async def test_only_a_new_interactive_event_ends_a_backoff(api):
    await api.post("ana")
    await api.update("ana", "retry_at = now() + interval '1h'")
    await api.post("ana")
    await api.post("ana", "background", priority="background")
    await api.post("ana", "timer", deliver_at=PAST)
    row = await api.row("ana")
    assert row["due_at"] == row["retry_at"] > row["now"]

    await api.post("ana", "person")
    row = await api.row("ana")
    assert (row["retry_at"], row["due_at"] <= row["now"]) == (None, True)


async def test_without_postgres_callers_are_told_to_retry_and_feeds_wait():
    async with Postgres() as postgres, open_api(await postgres.create_database()) as api:
        health = f"{api.url}/healthz"
        assert (await api.http.get(health, headers={"authorization": ""})).status_code == 200
        await postgres.stop()
        assert_refused(await api.http.get(health), 503, "Postgres")
        assert_refused(await api.post("ana"), 503, "Postgres")
        async with api.live("ana") as feed:
            await postgres.start()
            assert (await api.post("ana")).status_code == 202
            assert await feed.numbers(1) == [1]
