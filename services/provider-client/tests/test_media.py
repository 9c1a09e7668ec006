"""Media in requests, as the scripted hosts and the vendors' own types read them."""

import json
from base64 import b64encode

import msgspec
import pytest

from newt_provider_client.service import DIALECTS
from newt_provider_client.wire.dialect import new_cache
from newtapi.content import Text, ToolCall, ToolResult
from newtapi.files import File
from newtcore.codec import encode
from newtcore.ports.model import ModelRequest
from newtcore.prompt.layers import Prompt, Shared
from newtcore.prompt.messages import Media, Message, user_text
from newtinfra.settings.hosts import with_habits
from newtinfra.settings.routes import Route
from newtkit.scripted import Rules, check
from support.files import MP3, OGG, pdf, photo
from support.sdk_types import validate_request

JPEG, PDF = "image/jpeg", "application/pdf"
FILES = {JPEG: photo(), PDF: pdf("Hello"), "audio/mpeg": MP3, "audio/ogg": OGG}
MISTRAL = Rules(chat_host="mistral", alternate_roles=True)


def rendered(url, model):
    """Give a request with every kind of file after an event, and again after a tool's result."""
    route = msgspec.convert(with_habits({"base_url": url, "model": model}), Route)
    files = [
        Message(
            "user",
            (Text("[file]"),),
            media=Media(File("f", "a", kind, 1), kind, f"No {kind}.", 1, b64encode(data).decode()),
        )
        for kind, data in FILES.items()
    ]
    step = (
        Message("assistant", (ToolCall("c", "look", {}),)),
        Message("user", (ToolResult("c", "Here.", False),)),
    )
    prompt = Prompt(
        encode(Shared("Help.", ())), "", (), (user_text("Hi."), *files, *step, *files, user_text("Go on."))
    )
    body, _ = DIALECTS[route.protocol](route, new_cache()).render(ModelRequest("a", "s", "m", prompt, 100))
    return route.protocol, body


@pytest.mark.parametrize(
    ("url", "model", "taken", "rules"),
    [
        ("https://api.anthropic.com", "claude-sonnet-4-6", [JPEG, PDF], Rules()),
        ("https://api.openai.com", "gpt-5.6", [JPEG, PDF], Rules()),
        ("https://api.openai.com/v1/chat/completions", "gpt-4o", [JPEG, PDF], Rules(chat_host="openai")),
        (
            "https://api.openai.com/v1/chat/completions",
            "gpt-audio",
            ["audio/mpeg"],
            Rules(chat_host="openai"),
        ),
        ("https://generativelanguage.googleapis.com", "gemini-3-flash", list(FILES), Rules()),
        ("https://api.mistral.ai", "mistral-medium-latest", [JPEG, PDF], MISTRAL),
        ("https://openrouter.ai", "anthropic/claude-sonnet-4.6", [JPEG, PDF], Rules(chat_host="openrouter")),
        ("https://api.deepseek.com", "deepseek-chat", [], Rules(chat_host="deepseek")),
    ],
)
def test_a_route_gets_the_media_that_it_takes_and_text_for_the_rest(url, model, taken, rules):
    protocol, body = rendered(url, model)
    seen = check(protocol, body, rules=rules)
    assert [(media.media_type, media.data) for media in seen.media] == [
        (kind, FILES[kind]) for kind in taken
    ] * 2
    assert [kind for kind in FILES if f"No {kind}." not in seen.text] == taken
    if rules.chat_host in ("compatible", "openai"):  # The other hosts add fields of their own.
        validate_request(protocol, json.loads(body))


@pytest.mark.parametrize(("model", "ids"), [("gemini-3-flash", 2), ("gemini-2.5-flash", 0)])
def test_on_vertex_a_call_and_its_result_have_an_id_from_gemini_3_on(model, ids):
    _, body = rendered("https://aiplatform.googleapis.com", model)
    assert body.count(b'"id":"c"') == ids
