"""What goes on the wire. The scripted model refuses what a provider would, which fails the call."""

from pathlib import Path

import msgspec
import pytest

from newt_provider_client.service import DIALECTS, open_provider_client
from newt_provider_client.wire import dialect
from newt_provider_client.wire.chat import Chat
from newt_provider_client.wire.schemas import acceptable
from newtapi.content import Text, ToolCall, ToolResult
from newtapi.records import Usage
from newtcore.prompt.layers import ToolDefinition
from newtcore.prompt.messages import Message, user_text
from newtinfra.settings import SettingsError
from newtinfra.settings.load import parse_settings
from newtinfra.settings.routes import Route
from newtkit.scripted import Call, Reply, Rules
from support.provider_client import (
    ANTHROPIC,
    CHAT,
    GEMINI,
    PROTOCOLS,
    RESPONSES,
    Heard,
    ask,
    event,
    open_models,
    request,
    route,
    said,
    scripted,
    step,
    visible,
)
from support.sdk_types import validate_request

every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


def lookup(call_id):
    return ToolCall(call_id, "lookup", {"q": "x"})


AWKWARD_HISTORY = (
    [user_text("<checkpoint>")],
    [event("one"), event("two"), *step(lookup("toolu_1.0"), lookup("toolu_1.1"), result="")],
    [*step(lookup("x" * 200)), said(" "), said(Text("Saved.", "final_answer"))],
    [said("Also saved."), *step(ToolCall("é", "gone/tool", {}))],
    [event("three")],
)
AWKWARD_SCRATCH = (
    user_text("<turn_context>"),
    user_text("four"),
    said(lookup("call_0")),
    Message("user", (ToolResult("call_0", "", True),)),
    user_text("steer"),
    said(),
    user_text("reminder"),
)


def ok(_):
    return Reply("ok")


@every_protocol
async def test_a_reply_comes_back_with_its_text_calls_and_usage(protocol):
    heard = Heard()
    answer = Reply("Olá 🦎", [Call("lookup", {"q": "é"}, "c1"), Call("lookup", {}, "c2")], chunk_size=2)
    async with scripted(protocol, lambda _: answer) as (model, models):
        reply = await ask(models, heard=heard, stream_text=True, effort="low", suffix="\n\n<pinned>")
    (seen,) = model.seen
    calls = ToolCall("c1", "lookup", {"q": "é"}), ToolCall("c2", "lookup", {})
    assert visible(reply) == [Text("Olá 🦎"), *calls]
    assert (reply.stop, reply.route, reply.model) == ("complete", "main", "m")
    assert reply.usage == Usage(seen.usage.input_tokens, 0, 0, seen.usage.output_tokens)
    assert heard == ["<started>", "Ol", "á ", "🦎"]
    assert (seen.system, seen.effort, seen.max_tokens) == ("Be brief.\n\n<pinned>", "low", 4096)
    assert seen.tools["lookup"].schema == {"type": "object", "properties": {"q": {"type": "string"}}}


@every_protocol
async def test_text_is_streamed_only_when_asked_for(protocol):
    heard = Heard()
    async with scripted(protocol, ok) as (_, models):
        await ask(models, heard=heard, tools=(), instructions="")
    assert heard == ["<started>"]


@pytest.mark.parametrize(
    ("protocol", "options"),
    [
        *((protocol, {}) for protocol in PROTOCOLS),
        (ANTHROPIC, {"thinking": "adaptive", "cache_ttl": "1h"}),
        (RESPONSES, {"effort_updates": True, "cache_ttl": "12h"}),
        (CHAT, {"cache_key": "session", "alternate_roles": True}),
    ],
)
async def test_filtered_history_makes_a_request_that_hosts_and_their_sdks_accept(protocol, options):
    rules = Rules(alternate_roles="alternate_roles" in options)
    async with scripted(protocol, ok, rules, **options) as (model, models):
        await ask(models, *AWKWARD_SCRATCH, history=AWKWARD_HISTORY, effort="high", suffix='\n"pinned"')
    (seen,) = model.seen
    validate_request(protocol, seen.body)
    assert len({call.id for call in seen.calls}) == len(seen.results) == 5
    words = ["<checkpoint>", "[2027-01-01T00:00:00Z]\none", "two", "Saved.", "Also", "three", "four", "steer"]
    positions = [seen.text.index(word) for word in words]
    assert positions == sorted(positions)
    assert (b"final_answer" in seen.body) == (protocol == RESPONSES)
    assert seen.results[-1].is_error == (protocol in (ANTHROPIC, GEMINI))


@every_protocol
async def test_odd_names_are_mapped_on_the_wire_and_nowhere_else(protocol):
    nested = {"type": "object", "properties": {"$top": {"type": "array"}}, "required": ["$top"]}
    schema = {"properties": {"filter[by]": nested, "labels": {"type": "object"}}}
    names = ["notes.search", "notes/search", "notes_search", "n" * 70, "n" * 71, "搜索"]
    tools = [ToolDefinition(name, "", schema) for name in (*names, "batch")]

    def script(seen):
        key, inner = next(iter(seen.tools["batch"].schema["properties"].items()))
        arguments = {key: {inner["required"][0]: [1]}, "labels": {"first name": "Ana"}}
        batch = Call("batch", {"calls": [{"name": next(iter(seen.tools)), "arguments": arguments}, 7]})
        sent[:] = [*(Call(name, arguments) for name in list(seen.tools)[:-1]), batch]
        return Reply(calls=list(sent))

    sent = []
    async with scripted(protocol, script) as (model, models):
        reply = await ask(models, tools=tools)
        await ask(models, history=[[event("go"), *step(*visible(reply))]], tools=tools)
    real = {"filter[by]": {"$top": [1]}, "labels": {"first name": "Ana"}}
    assert [(call.name, call.arguments) for call in visible(reply)] == [
        *((name, real) for name in names),
        ("batch", {"calls": [{"name": "notes.search", "arguments": real}, 7]}),
    ]
    assert [(c.name, c.arguments) for c in model.seen[1].calls] == [(c.name, c.arguments) for c in sent]


def test_a_schema_with_alternatives_at_its_root_keeps_every_property():
    card = {"properties": {"kind": {"const": "card"}, "last4": {}}, "required": ["kind", "last4"]}
    cash = {"properties": {"kind": {"const": "cash"}}, "required": ["kind"], "$ref": "#/$defs/cash"}
    schema = {
        "oneOf": [card, {"$ref": "#/$defs/cash"}],
        "allOf": [{"properties": {"format": {"type": "array", "format": "x"}}, "required": ["format"]}],
        "not": {},
        "$defs": {"cash": cash},
    }
    assert acceptable(schema, drop=["format", "$defs"]) == {
        "type": "object",
        "properties": {
            "format": {"type": "array", "items": {}},
            "kind": {"anyOf": [{"const": "card"}, {"const": "cash"}]},
            "last4": {},
        },
        "required": ["format", "kind"],
    }


@pytest.mark.parametrize(
    ("protocol", "rules", "options", "cap"),
    [
        (ANTHROPIC, Rules(thinking="enabled", efforts=()), {"thinking": 8000, "send_effort": False}, 4096),
        (ANTHROPIC, Rules(thinking="enabled"), {"thinking": 8000}, 1024),
        (RESPONSES, Rules(markers=False), {"cache_markers": False}, 1),
        (CHAT, Rules(chat_host="openai"), {"effort": "none"}, 4096),
        (CHAT, Rules(chat_host="mistral"), {"host": "mistral"}, 4096),
        (CHAT, Rules(chat_host="gemini"), {}, 4096),
    ],
)
async def test_route_settings_satisfy_a_particular_model(protocol, rules, options, cap):
    async with scripted(protocol, ok, rules, **options) as (_, models):
        reply = await ask(models, history=AWKWARD_HISTORY, effort="low", max_output_tokens=cap)
    assert reply.parts == (Text("ok"),)


async def test_a_route_can_change_headers_and_members_of_the_body(monkeypatch):
    monkeypatch.setenv("MODEL_KEY", " k \n")
    options = {
        "key_env": "MODEL_KEY",
        "key_header": "X-Api-Key",
        "headers": {"X-Title": "newt"},
        "max_tokens_field": "max_tokens",
        "extra_body": {"seed": 1, "stream_options": {"include_obfuscation": False}},
    }
    async with scripted(CHAT, ok, **options) as (model, models):
        await ask(models)
    headers, body = model.seen[0].headers, model.seen[0].json
    assert (headers["x-api-key"], headers["x-title"], headers.get("authorization")) == ("k", "newt", None)
    assert (body["seed"], body["max_tokens"]) == (1, 4096)
    assert body["stream_options"] == {"include_usage": True, "include_obfuscation": False}


async def test_usage_is_estimated_for_a_host_that_is_not_asked_for_it():
    async with scripted(CHAT, ok, stream_usage=False) as (model, models):
        reply = await ask(models)
    assert reply.usage.input_tokens == (len(model.seen[0].body) + 3) // 4
    assert reply.usage.output_tokens > 0


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"thinking": "adaptive"}, "`thinking` is only for anthropic-messages"),
        ({"cache_ttl": "1h"}, "`cache_ttl` must be 30m or 12h"),
        ({"extra_body": {"input": []}}, "cannot set `input`"),
        ({"headers": {"X-A": "b\n"}}, "headers"),
    ],
)
def test_a_setting_that_could_not_work_is_refused(options, complaint):
    with pytest.raises(msgspec.ValidationError, match=complaint):
        msgspec.convert(route(RESPONSES, "http://localhost", **options), Route)


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({"key_env": "NO_SUCH_VARIABLE"}, "key_env"),
        ({"key_env": "PASTED_KEY"}, "key_env"),
        ({"base_url": "http://me:hunter2@localhost"}, "base_url"),
        ({"base_url": "http://localhost:hunter2"}, "base_url"),
    ],
)
async def test_an_unusable_key_or_url_stops_the_start(options, key, monkeypatch):
    monkeypatch.setenv("PASTED_KEY", "hunter2\nmore")
    with pytest.raises(SettingsError, match=rf"^routes\.main\.{key}") as caught:
        async with open_models(main=route(CHAT, "http://localhost") | options):
            pass
    assert "hunter2" not in str(caught.value)


def test_a_block_is_decoded_once_while_the_cache_has_room_for_it(monkeypatch):
    decoded = []
    show_block = dialect.show_block
    monkeypatch.setattr(dialect, "show_block", lambda block: decoded.append(block) or show_block(block))
    cache = dialect.new_cache(20_000)
    chat = Chat(msgspec.convert(route(CHAT, "http://localhost"), Route), cache)
    history = [[event(f"turn {n}"), said("ok")] for n in range(10)]
    for turns in range(11):
        chat.render(request(history=history[:turns]))
    assert len(decoded) == 10

    large = request(history=[*history, [event("x" * 30_000)], *([event(f"{n:01000}")] for n in range(20))])
    assert chat.render(large)[0] == chat.render(large)[0]
    assert cache.currsize <= 20_000


@every_protocol
def test_a_request_does_not_depend_on_the_calls_before_it(protocol):
    def new_dialect():
        settings = msgspec.convert(route(protocol, "http://localhost"), Route)
        return DIALECTS[protocol](settings, dialect.new_cache())

    hello, first, second = [event("hello")], step(lookup("a")), step(lookup("b"))
    shortened, steered = step(lookup("a"), result="cut") + second, [*first, *second, event("wait")]
    used = new_dialect()
    for steps in ([], first[:1], first, first + second, steered, first, shortened, [], [said("hi")]):
        asked = request(*hello, *steps)
        assert used.render(asked)[0] == new_dialect().render(asked)[0]


async def test_the_example_in_the_manual_opens(monkeypatch):
    page = (Path(__file__).parents[3] / "docs/models.md").read_text()
    example = page.partition("```toml")[2].partition("```")[0]
    rest = '[database]\nurl_env = "DB"\n[agents.a]\ntoken_env = "T"\ncontext_provider = "http://localhost"'
    for variable in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "T"):
        monkeypatch.setenv(variable, "secret")
    settings = parse_settings(example + rest)
    async with open_provider_client(settings):
        assert {route.protocol for route in settings.routes.values()} == set(PROTOCOLS)
