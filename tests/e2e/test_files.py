"""Photos, documents and voice notes, from the upload to the model and into history."""

import asyncio
from base64 import b64encode
from dataclasses import replace

import pytest

from newtkit.scripted import Call, Failure
from support.files import OGG, pdf, photo
from support.world_agent import read


@pytest.fixture
def shape():
    """Only this shape also sends files over the internal links, and converting them twice is slow."""
    return "split"


async def upload(session, data, name="photo.jpg", media_type="image/jpeg", expect=201, token=None):
    headers = {"Authorization": f"Bearer {token or session.agent.token}", "Content-Type": media_type}
    path = f"/files?name={name}"
    return (await session.request("POST", path, data=data, headers=headers, expect=expect)).get("id")


async def download(session, file):
    headers = {"Authorization": f"Bearer {session.agent.token}"}
    async with session.agent.world.http.get(f"{session.path}/files/{file}", headers=headers) as response:
        return response, await response.read()


async def test_a_photo_is_seen_once_and_again_on_request(ana):
    file = await upload(ana, photo())
    path = f"files/{file}/photo.jpg"
    [seen] = (await ana.turn("Nice.", text="", files=[file])).seen
    assert [media.media_type for media in seen.media] == ["image/jpeg"]
    assert (await ana.history())[0] == f"user: [file: {path} (image/jpeg)]"

    before, after = (await ana.turn(read(path), "Still nice.")).seen
    assert (before.media, after.media) == ([], seen.media)
    assert after.extends(before)


async def test_twenty_turns_after_a_large_photo_pay_only_for_its_line_and_the_tool_that_shows_it(world):
    agent = await world.agent(model="anthropic-messages")
    agent.publish(instructions=agent.instructions + " Be kind." * 600)
    ana, ben = agent.session("ana"), agent.session("ben")
    await ana.turn("Nice.", files=[await upload(ana, photo() + bytes(10_000_000))])
    await ben.turn("Nice.")

    for number in range(20):
        after, without = [(await session.turn("OK.")).seen[0] for session in (ana, ben)]
        assert after.tools.keys() - without.tools.keys() == {"read_file"} and not after.media
        assert after.input_tokens - without.input_tokens < 70
        fresh = [seen.input_tokens - seen.usage.cached_tokens for seen in (after, without)]
        assert not number or fresh[0] <= fresh[1] + 1  # The simulation rounds bytes to tokens.


async def test_a_session_with_a_photo_gets_glob_before_a_compaction_can_hide_its_path(world):
    agent = await world.agent(history_budget=20_000)
    ana = agent.session()
    await ana.turn("Nice.", files=[await upload(ana, photo())])
    for tokens in (9000, 10):
        await ana.turn("OK.", text="abc " * tokens)
    assert ["glob" in seen.tools for seen in agent.seen] == [False, False, True]


async def test_a_first_photo_in_a_long_session_changes_the_tools_only_once(world):
    agent = await world.agent(history_budget=16_000)
    ana = agent.session()
    await ana.turn("Nice.", files=[await upload(ana, photo())])
    await ana.turn("OK.")
    assert agent.seen[0].tools == agent.seen[1].tools


async def test_a_table_that_is_declared_a_photo_can_be_searched(ana):
    file = await upload(ana, b"name,euros\nrent,900\n")
    turn = await ana.turn(Call("grep", {"pattern": "rent"}), "OK.", files=[file])
    assert "grep" in turn.seen[0].tools and turn.results == [f"files/{file}/photo.jpg:2:rent,900"]


async def test_a_retried_event_is_no_conflict_after_its_files_type_was_corrected(ana):
    files = [await upload(ana, b"name,euros\nrent,900\n")]
    await ana.turn("OK.", text="Look.", id="m1", files=files)
    event = {"id": "m1", "text": "Look.", "files": files}
    again = await ana.request("POST", "/events", event, expect=202)
    assert again["duplicate"] and not again.get("conflict")
    assert (await ana.request("POST", "/events", event | {"files": []}, expect=202))["conflict"]


@pytest.mark.parametrize(
    ("earlier_photo", "media_type", "tool"), [(False, "image/jpeg", "read_file"), (True, "text/csv", "grep")]
)
async def test_a_file_that_came_during_a_takeover_can_be_read(ana, earlier_photo, media_type, tool):
    await ana.turn("Hi.", files=[await upload(ana, photo())] if earlier_photo else [])
    await ana.request("POST", "/pause")
    await ana.post(files=[await upload(ana, b"rent,900", "held (1)", media_type)])
    await ana.request("POST", "/resume", {"file_held": True})
    assert tool in (await ana.turn("OK.")).seen[0].tools


async def test_a_document_that_gives_no_text_changes_the_tools_only_once(agent, ana):
    await ana.turn("Hm.", files=[await upload(ana, b"%PDF-1.7 torn", "torn.pdf", "application/pdf")])
    await ana.turn("OK.")
    assert agent.seen[0].tools == agent.seen[1].tools and "grep" in agent.seen[0].tools


async def test_a_resumed_turn_sends_the_same_photo(agent, ana):
    agent.script(Failure(401, "Down."), "Nice.")
    event = await ana.post("Look.", files=[await upload(ana, photo())])
    await ana.ended(event, "unavailable")
    await ana.idle()
    await ana.request("POST", "/retry", expect=202)
    await ana.completed(event)
    assert agent.seen[-1].media
    assert agent.seen[-1].body == agent.seen[0].body


async def test_the_original_comes_back_inert_is_forked_and_is_erased(agent, ana):
    page = b"<script>alert(1)</script>" * 30_000
    file = await upload(ana, page, "../a.html", "text/html")
    assert await upload(ana, page, "../a.html", "text/html") == file
    await ana.turn("Seen.", files=[file])
    later = await upload(ana, b"later", "b.txt", "text/plain")
    await ana.request("POST", "/fork", {"into": "copy"}, expect=201)
    await ana.idle()
    await ana.request("DELETE", expect=204)

    copy = agent.session("copy")
    response, data = await download(copy, file)
    assert (data, response.content_type) == (page, "application/octet-stream")
    assert response.headers["content-disposition"] == "attachment; filename*=UTF-8''a.html"
    assert (await download(copy, later))[0].status == (await download(ana, file))[0].status == 404
    await copy.request("DELETE", expect=204)
    assert await agent.world.database.fetchval("SELECT count(*) FROM file_chunks") == 0


async def test_uploads_are_bounded_and_belong_to_one_session(agent, ana):
    await upload(ana, b"", expect=400)
    file = await upload(agent.session("bo"), b"hers")
    await upload(ana, b"x")
    token = (await ana.request("POST", "/tokens", {}, expect=201))["token"]
    await ana.request("POST", "/events", {"id": "e", "text": "", "files": [file]}, expect=400)
    await asyncio.gather(*(upload(ana, b"%d" % n, token=token) for n in range(20)))
    await upload(ana, b"one more", token=token, expect=429)
    await upload(ana, b"one more")


async def test_what_is_damaged_or_refused_is_told_and_kills_nothing(world):
    ana = (await world.agent(model="anthropic-messages")).session("ana")
    world.model.rules = replace(world.model.rules, media=())
    files = [
        await upload(ana, photo()[:700]),
        await upload(ana, photo(kind="PNG")),
        await upload(ana, pdf("Total 42"), "bill.pdf", "application/pdf"),
    ]
    ana.agent.otherwise = "Answered."
    await ana.ended(await ana.post("Look.", files=files))
    seen = [seen for seen in ana.agent.seen if not seen.trial][-1]
    for told in ("Look.", "it is damaged", "host refused it", "Total 42"):
        assert told in seen.text
    assert world.model.refusals
    world.model.refusals.clear()
    await ana.ended(await ana.post("And now?"))


async def test_the_model_is_told_of_a_screenshots_columns_and_of_formats_that_newt_does_not_read(ana):
    aac = b"\xff\xf1\x50\x80\x01\xbf\xfc\x21\x10\x04\x60\x8c\x1c" * 300
    files = [await upload(ana, photo((200, 2000))), await upload(ana, aac, "note.aac", "audio/aac")]
    [seen] = (await ana.turn("OK.", files=files)).seen
    assert "cut into 3 columns" in seen.text and len(seen.media) == 1
    assert "its format is not supported" in seen.text


async def test_a_table_reads_like_a_page(ana):
    file = await upload(ana, b"name,age\nAna,31\nBo,47\n", "people.csv", "text/csv")
    path = f"files/{file}/people.csv"
    steps = Call("read_file", {"path": path, "offset": 3}), Call("grep", {"pattern": "Ana"})
    turn = await ana.turn(*steps, Call("glob", {"pattern": "files/**"}), "Done.", files=[file])
    assert "Bo,47" in turn.seen[0].text
    assert turn.results == ["Bo,47\n", f"{path}:2:Ana,31", path]


async def test_a_file_names_no_tool_that_the_agent_lacks(world):
    ana = (await world.agent("toolless")).session("ana")
    file = await upload(ana, b"rent,900\n" * 10_000, "a.csv", "text/csv")
    [seen] = (await ana.turn("OK.", files=[file])).seen
    told = seen.text + "".join(await ana.history())
    assert "[cut: " in told and "read_file" not in told and "grep" not in told


async def test_a_voice_note_is_transcribed_once_and_history_keeps_the_words(world):
    ana, heard = (await world.agent("voice")).session("ana"), []
    world.model.transcribe = lambda media: heard.append(media.data) or "Call me\nat five."
    file = await upload(ana, OGG, "note", "audio/ogg")
    turn = await ana.turn("Will do.", text="", files=[file])
    assert "Call me at five." in turn.seen[0].text
    assert (await ana.history())[0].endswith("Transcript: Call me at five.")
    await ana.turn(read(f"files/{file}/note"), "Yes.")
    assert heard == [OGG]
    first = min((await ana.request("GET", "/turns"))["turns"], key=lambda record: record["turn"])
    assert [each["outcome"] for each in first["attempts"]] == ["transcribed", "ok"]
    rows = (await ana.request("GET", f"/v1/agents/{ana.agent.name}/usage?by=route"))["rows"]
    assert rows[0]["route"] == "ears"
    assert rows[0]["usage"]["input_tokens"] == first["attempts"][0]["usage"]["input_tokens"] > 0


async def test_a_recording_that_no_budget_could_hold_is_not_sent_and_stops_nothing(world):
    ana, heard = (await world.agent("voice")).session("ana"), []
    world.model.transcribe = heard.append
    cap = {"budget": {"tokens": 100_000, "per": "day"}}
    await ana.request("PUT", f"/v1/agents/{ana.agent.name}/tenants/north", cap)
    file = await upload(ana, OGG + bytes(1 << 20), "note", "audio/ogg")
    turn = await ana.turn("Sorry.", files=[file], tenant="north")
    assert "too long for the budget" in turn.seen[0].text
    assert not heard


async def test_a_tool_is_told_of_files_and_its_image_reaches_the_model(agent, ana):
    image = {"type": "image", "data": b64encode(photo(kind="PNG")).decode(), "mimeType": "image/png"}
    link = {"type": "resource_link", "uri": "shop://order/7", "name": "Order"}
    calls = []
    agent.mcp.tool(
        "draw", lambda call: calls.append(call) or {"content": [image, link], "structuredContent": {"n": 7}}
    )
    file = await upload(ana, b"hello", "a.txt", "text/plain")
    turn = await ana.turn(Call("draw"), "Drawn.", files=[file])
    assert [each["path"] for each in calls[0].meta["newt/files"]] == [f"files/{file}/a.txt"]
    assert turn.results == ['[image]\n[resource link: shop://order/7] Order\n{"n":7}']
    assert [media.media_type for media in turn.seen[1].media] == ["image/png"]
    assert "/file.png (image/png)" in "".join(await ana.history())


async def test_a_chat_takes_a_data_url_and_fetches_no_other(agent, ana):
    def chat(url):
        return {"messages": [{"id": "m", "role": "user", "parts": [{"type": "file", "url": url}]}]}

    await ana.request("POST", "/chat", chat("https://shop.example/a.png"), expect=400)
    agent.script("Nice.")
    url = f"data:image/jpeg;base64,{b64encode(photo() + bytes(2 << 20)).decode()}"
    headers = {"Authorization": f"Bearer {agent.token}"}
    async with agent.world.http.post(f"{ana.path}/chat", json=chat(url), headers=headers) as response:
        assert "Nice." in await response.text()
    assert len(agent.seen[-1].media) == 1
