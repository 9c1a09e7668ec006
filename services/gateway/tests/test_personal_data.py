"""Exporting and erasing all that newt holds of a person."""

import json
import re
from base64 import b64decode

from newt_gateway.adapters.postgres.export import TABLES
from newtinfra.postgres.compression import compress
from newtinfra.postgres.files import PostgresFiles
from newtkit.client import Client
from support.gateway import TOKEN

# A new table with a `session_id` must be exported and erased, or be named here with the reason.
NOT_EXPORTED = {
    "charges": "It repeats the usage in `turns`.",
    "session_spending": "It sums the usage in `turns`.",
    "history_terms": "It is an index of the words in `history`.",
}
NOT_ERASED = {
    "charges": "A budget must still count them. They lose the id as they are rolled up, in seconds.",
}


async def test_every_table_of_a_session_is_exported_and_erased(api):
    rows = await api.database.fetch(
        "SELECT table_name FROM information_schema.columns"
        " WHERE table_schema = current_schema() AND column_name = 'session_id'"
    )
    tables = {name for (name,) in rows}
    erasing = await api.database.fetchval("SELECT pg_get_functiondef('erase_session'::regproc)")
    assert tables - TABLES.keys() == NOT_EXPORTED.keys()
    assert tables - set(re.findall(r"DELETE FROM (\w+) WHERE session_id", erasing)) == NOT_ERASED.keys()


async def test_an_export_holds_all_of_a_session_and_its_children_and_nothing_else(api):
    for key in ("ana", "job", "bo"):
        await api.http.post(f"{key}/events", json={"id": "m", "text": "Hi.", "meta": {"of": key}})
    await api.database.execute(
        "UPDATE sessions SET parent_id = (SELECT id FROM sessions WHERE key = 'ana') WHERE key = 'job'"
    )
    said = [f"{n}" * 200_000 for n in range(4)]  # several pages
    for text in said:
        await api.commit("ana", text)
    await api.queue_webhook("ana", 1)
    await api.store_frames("ana", padding=(long := "a compressed row " * 100))
    entries = compress(json.dumps([{"content": long}]).encode())
    await api.database.execute(
        "INSERT INTO journal SELECT id, 1, 1, $1 FROM sessions WHERE key = 'ana'", entries
    )
    content, job = bytes(range(256)) * 1500, await api.row("job")  # two chunks
    await PostgresFiles(api.database).save_result(
        job["id"], "scan.bin", "application/octet-stream", content, True
    )

    async with Client(api.url, "assistant", TOKEN) as client:
        records = json.loads(b"".join([chunk async for chunk in client.session("ana").export()]))["records"]

    def of(kind):
        return [record for record in records if record["kind"] == kind]

    assert {record["kind"] for record in records} == {
        "session",
        "event",
        "journal",
        "history",
        "webhook",
        "frames",
        "file",
        "file_chunk",
    }
    assert b"".join(b64decode(record["data"]["base64"]) for record in of("file_chunk")) == content
    assert of("journal")[0]["data"]["entries"] == [{"content": long}]
    assert of("frames")[1]["data"]["lines"] == [{"type": "tool_progress", "message": long}]
    metas = [(record["session"], record["data"]["body"]["meta"]) for record in of("event")]
    assert metas == [("assistant/ana", {"of": "ana"}), ("assistant/job", {"of": "job"})]
    assert all(text in json.dumps(record) for text, record in zip(said, of("history"), strict=True))
    over_grpc = await api.rpc.using(session="ana")("ExportSession")
    assert [record["kind"] for record in over_grpc] == [record["kind"] for record in records]
    assert (await api.http.get("nobody/export")).status_code == 404


async def test_erasing_with_forks_reaches_the_fork_of_a_deleted_fork_or_erases_nothing(api):
    await api.post("ana")
    await api.post("bo")
    for source, into in (("ana", "one"), ("one", "two"), ("two", "three"), ("bo", "other")):
        await api.http.post(f"{source}/fork", json={"into": into})
    await api.http.delete("one")

    async def sources():
        listed = (await api.http.get(f"{api.url}/v1/agents/assistant/sessions")).json()["sessions"]
        return {status["key"]: status["forked_from"] for status in listed}

    await api.database.execute(
        "UPDATE sessions SET owner = 'runner', due_at = now() + interval '1 hour' WHERE key = 'three'"
    )
    others = {"bo": None, "other": "assistant/bo"}
    assert (await api.http.delete("ana?forks=true")).status_code == 409
    assert await sources() == others | {"ana": None, "two": None, "three": "assistant/two"}
    assert (await api.http.delete("ana?forks=true&force=true")).status_code == 204
    assert await sources() == others
