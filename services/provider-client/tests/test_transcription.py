"""How a transcription is sent, and what it is taken to cost in each of the ways that hosts report it."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from aiohttp import ClientSession, web
from aiohttp.test_utils import TestServer as Server

from newt_provider_client.adapters import transcription
from newt_provider_client.failure import Failure
from newtapi.files import File
from newtcore.ports.model import ModelRequest, Unheard
from newtcore.prompt.layers import Prompt
from newtcore.prompt.messages import Media, Message
from newtinfra.prices import price_of
from newtinfra.settings.routes import Route

MEDIA = Media(File("file_1", "note", "audio/ogg", 3), "audio/ogg", "", 4, "T2dn")
REQUEST = ModelRequest("a", "s", "m", Prompt(b"", "", (), (Message("user", (), media=MEDIA),)), 1)


@asynccontextmanager
async def transcriber(answer, model="whisper-1", **settings):
    async def transcribe(request):
        seen.append(request.headers)
        return web.json_response({"text": "Hello."} | answer)

    app, seen = web.Application(), []
    app.router.add_post("/v1/audio/transcriptions", transcribe)
    async with Server(app) as server, ClientSession() as http:
        url = str(server.make_url("/v1"))
        route = Route(protocol="openai-transcription", model=model, base_url=url, **settings)
        yield transcription.TranscriptionHost(SimpleNamespace(pooled=http), "ears", route), route, seen


@pytest.mark.parametrize(
    ("host", "model", "answer", "usd"),
    [
        ("openai", "whisper-1", {"usage": {"type": "duration", "seconds": 60}}, 0.006),
        ("openai", "gpt-4o-transcribe", {"usage": {"input_tokens": 1000, "output_tokens": 100}}, 0.007),
        ("groq", "whisper-large-v3", {"duration": 3600}, 0.111),
        (
            "mistral",
            "voxtral-mini-latest",
            {"usage": {"prompt_audio_seconds": 60, "prompt_tokens": 4}},
            0.003,
        ),
        ("openai", "whisper-1", {"usage": {"type": "new"}}, None),
    ],
)
async def test_a_transcription_costs_what_its_host_bills(host, model, answer, usd):
    async with transcriber(answer, host=host, model=model) as (ears, route, _):
        reply = await ears.attempt(REQUEST, Unheard(), again=False)
    assert reply.estimated == (usd is None)
    if usd:
        assert price_of(route).of(reply.usage) == pytest.approx(usd)


async def test_a_header_is_sent_once_however_the_route_spells_it(monkeypatch):
    monkeypatch.setenv("KEY", "secret")
    headers = {"Authorization": "Bearer other", "Content-Type": "text/plain", "X-Team": "a"}
    async with transcriber({}, key_env="KEY", headers=headers) as (ears, _, seen):
        await ears.attempt(REQUEST, Unheard(), again=False)
    [got] = seen
    assert [got.getall(name) for name in ("authorization", "x-team")] == [["Bearer secret"], ["a"]]
    assert [kind.partition(";")[0] for kind in got.getall("content-type")] == ["multipart/form-data"]


async def test_credentials_that_never_come_time_out_and_cost_nothing(monkeypatch):
    hanging = SimpleNamespace(headers=lambda body: asyncio.Event().wait())
    monkeypatch.setattr(transcription, "open_credentials", lambda *_: hanging)
    async with transcriber({}, first_byte_seconds=0.05) as (ears, _, seen):
        with pytest.raises(Failure, match="first_byte_seconds") as failure:
            await ears.attempt(REQUEST, Unheard(), again=False)
    assert failure.value.free and not seen
