from datetime import UTC, datetime

import pytest

LATER = datetime(2999, 1, 1, tzinfo=UTC)


@pytest.fixture
async def stuck(api):
    """`ana` has three webhooks, of which the first keeps failing. `bo` has one that is on its way."""
    for key in ("ana", "bo"):
        await api.post(key)
    await api.queue_webhook("ana", 1, 5, "it answered 500", LATER)
    await api.queue_webhook("ana", 2)
    await api.queue_webhook("ana", 3)
    await api.queue_webhook("bo", 1, 1, None, LATER)
    return api


async def due(api):
    query = "SELECT key, number FROM webhooks w JOIN sessions s ON s.id = session_id WHERE w.due_at <= now()"
    return sorted(map(tuple, await api.database.fetch(query)))


async def retried(api, path):
    response = await api.http.post(path)
    assert response.status_code == 202
    return response.json()["retried"]


async def test_a_stuck_webhook_is_listed_and_makes_its_session_failing(stuck):
    first = await stuck.get("ana/webhooks", limit=2)
    second = await stuck.get("ana/webhooks", cursor=first["next"])
    shown = [
        (w["id"], w["attempts"], w["last_error"], w["retry_at"])
        for w in first["webhooks"] + second["webhooks"]
    ]
    assert shown == [
        ("1", 5, "it answered 500", "2999-01-01T00:00:00Z"),
        ("2", 0, None, None),
        ("3", 0, None, None),
    ]
    assert second["next"] is None

    [failing] = (await stuck.get(f"{stuck.url}/v1/agents/assistant/sessions", state="failing"))["sessions"]
    assert (failing["key"], failing["undelivered_webhooks"], failing["webhook_error"]) == (
        "ana",
        3,
        "it answered 500",
    )


@pytest.mark.parametrize("path", ["assistant/sessions/ana", "assistant"])
async def test_a_retry_hurries_only_a_failed_webhook_that_is_not_being_sent(stuck, path):
    url = f"{stuck.url}/v1/agents/{path}/webhooks/retry"
    assert await retried(stuck, "bo/webhooks/retry") == 0
    assert await retried(stuck, f"{stuck.url}/v1/agents/canary/webhooks/retry") == 0
    await stuck.database.execute("UPDATE webhooks SET sending = true")
    assert (await retried(stuck, url), await due(stuck)) == (0, [])

    await stuck.database.execute("UPDATE webhooks SET sending = false")
    assert (await retried(stuck, url), await due(stuck)) == (1, [("ana", 1)])


async def test_dropping_the_oldest_webhook_lets_the_next_go(stuck):
    assert (await stuck.http.delete("ana/webhooks/2")).status_code == 204
    assert await due(stuck) == []
    assert (await stuck.http.delete("ana/webhooks/1")).status_code == 204
    assert await due(stuck) == [("ana", 3)]
    assert (await stuck.get("ana"))["webhook_error"] is None
    for path in ("ana/webhooks/1", "ana/webhooks/x", "ana/webhooks/" + "9" * 18, "cy/webhooks/1"):
        assert (await stuck.http.delete(path)).status_code == 404
    assert len((await stuck.get("bo/webhooks"))["webhooks"]) == 1
