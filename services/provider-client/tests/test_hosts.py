"""A route needs only a model, a URL and a key."""

import json

import jsonschema
import pytest

from newt_provider_client.failure import Failure
from newt_provider_client.wire.errors import from_response
from newt_provider_client.wire.schemas import acceptable
from newtapi.content import ToolCall
from newtapi.records import Usage
from newtcore.errors import Unavailable
from newtcore.prompt.layers import ToolDefinition
from newtcore.prompt.messages import user_text
from newtinfra.settings import SettingsError
from newtinfra.settings.load import parse_settings
from newtkit.scripted import Call, Reply, Rules, ScriptedModel
from support.provider_client import (
    ANTHROPIC,
    CHAT,
    GEMINI,
    PROTOCOLS,
    RESPONSES,
    answering,
    ask,
    chunk,
    event,
    open_models,
    read,
    route,
    said,
    scripted,
    serve,
    sse,
    step,
    visible,
)

MANTLE = "bedrock-mantle.us-east-1.api.aws"
REST = """
[database]
url_env = "DB"
[models.m]
chain = ["r"]
[agents.a]
token_env = "T"
context_provider = "http://localhost"
[routes.r]
"""


def parsed(**table):
    lines = (f"{key} = {json.dumps(value)}" for key, value in table.items())
    return parse_settings(REST + "\n".join(lines)).routes["r"]


@pytest.mark.parametrize(
    ("url", "model", "expected"),
    [
        ("api.anthropic.com", "claude-haiku-4-5", {"protocol": ANTHROPIC, "send_effort": False}),
        ("api.anthropic.com", "claude-sonnet-4-6", {"send_effort": True, "parallel_calls": True}),
        ("api.anthropic.com", "claude-3-7-sonnet", {"parallel_calls": False}),
        ("api.openai.com", "gpt-4.1", {"parallel_calls": True}),
        ("api.openai.com", "o4-mini", {"parallel_calls": False}),
        ("api.openai.com", "gpt-5.6-terra", {"base_url": "https://api.openai.com/v1", "cache_markers": True}),
        ("api.openai.com/v1", "gpt-5.4", {"protocol": RESPONSES, "cache_markers": False}),
        ("api.openai.com/v1/chat/completions", "gpt-5.4", {"protocol": CHAT, "effort": "none"}),
        ("api.groq.com/v1", "llama", {"base_url": "https://api.groq.com/openai/v1", "send_effort": False}),
        ("api.mistral.ai/v1", "open-nemo", {"host": "mistral"}),
        ("api.mistral.ai.example.com/v1", "m", {"host": "compatible", "protocol": CHAT}),
        ("gpu:11434", "qwen3", {"host": "ollama", "base_url": "https://gpu:11434/v1"}),
        ("generativelanguage.googleapis.com", "gemini-3-flash", {"protocol": GEMINI}),
        ("generativelanguage.googleapis.com/v1beta/openai/", "gemini-3-flash", {"thought_signatures": True}),
        ("us-east5-aiplatform.googleapis.com/v1", "claude", {"protocol": ANTHROPIC, "credentials": "google"}),
        ("bedrock-runtime.eu-west-1.amazonaws.com", "eu.anthropic.claude", {"credentials": "aws"}),
        ("bedrock-runtime.eu-west-1.api.aws", "eu.anthropic.claude", {"host": "bedrock"}),
        (MANTLE, "openai.gpt-5.5", {"base_url": f"https://{MANTLE}/openai/v1"}),
        (MANTLE, "openai.gpt-oss-120b", {"base_url": f"https://{MANTLE}/v1"}),
        (MANTLE, "anthropic.claude-opus-5", {"base_url": f"https://{MANTLE}/anthropic"}),
        (
            "aiplatform.googleapis.com/v1/projects/p/locations/l/publishers/openai/v1",
            "m",
            {"protocol": RESPONSES},
        ),
        ("api-inference.together.ai", "m", {"max_tokens_field": "max_tokens"}),
        ("shop.openai.azure.com", "prod", {"base_url": "https://shop.openai.azure.com/openai/v1"}),
        ("shop.openai.azure.com/openai/deployments/x", "x", {"protocol": CHAT, "key_header": "api-key"}),
    ],
)
def test_habits_follow_from_the_url_and_the_model(url, model, expected):
    found = parsed(base_url=f"https://{url}", model=model)
    assert {name: getattr(found, name) for name in expected} == expected


def test_explicit_settings_win_and_a_host_must_be_known():
    mistral = {"base_url": "https://api.mistral.ai/v1", "model": "m"}
    found = parsed(**mistral, stream_usage=True, effort="high")
    assert (found.stream_usage, found.send_effort, found.short_call_ids) == (True, True, True)
    assert not parsed(**mistral, host="compatible").short_call_ids
    with pytest.raises(SettingsError, match=r"routes\.r: `host` must be one of .*mistral"):
        parsed(**mistral, host="mistal")


@pytest.mark.parametrize(
    ("host", "model", "protocol", "rules"),
    [
        ("mistral", "m", CHAT, Rules(chat_host="mistral", efforts=())),
        ("deepseek", "m", CHAT, Rules(chat_host="deepseek")),
        ("groq", "llama", CHAT, Rules(chat_host="groq", efforts=())),
        ("openrouter", "anthropic/claude", CHAT, Rules(chat_host="openrouter")),
        ("openai", "gpt-4.1", RESPONSES, Rules(markers=False, efforts=(), encrypted_reasoning=False)),
        ("gemini", "gemini-2.5-flash", GEMINI, Rules(efforts=())),
    ],
)
async def test_a_host_takes_a_call_its_result_and_later_turns(host, model, protocol, rules):
    answer = Reply("Looking.", [Call("lookup")], reasoning="Hm." if protocol == CHAT else None)
    fields = {"effort": "low", "instructions": "Be brief. " * 600, "suffix": "Pinned."}
    async with (
        ScriptedModel(lambda _: answer, rules=rules) as server,
        open_models(main={"host": host, "model": model, "base_url": server.base_url(protocol)}) as models,
    ):
        reply = await ask(models, **fields)
        await ask(models, user_text("Hello"), *step(*reply.parts), user_text("Hurry."), **fields)
        history = [[event("Hello"), said("One moment."), *step(*visible(reply))], [event("Hi"), said("Hi.")]]
        last = await ask(models, history=history, **fields)
    assert [(seen.protocol, seen.max_tokens) for seen in server.seen] == [(protocol, 4096)] * 3
    assert last.usage.cached_tokens > 1400


@pytest.mark.parametrize(
    ("protocol", "extra"),
    [
        (ANTHROPIC, "/v1/"),
        (ANTHROPIC, "/v1/messages"),
        (RESPONSES, "/v1"),
        (RESPONSES, "/responses"),
        (CHAT, "/chat/completions"),
        (GEMINI, "/v1beta"),
        (GEMINI, "/v1beta/models/m:generateContent"),
    ],
)
async def test_a_base_url_may_go_too_far(protocol, extra):
    async with (
        ScriptedModel(lambda _: Reply("ok")) as model,
        open_models(main=route(protocol, model.base_url(protocol) + extra)) as models,
    ):
        assert (await ask(models)).route == "main"


@pytest.mark.parametrize("status", [404, 200])
async def test_a_wrong_url_is_named_without_its_query(status):
    async with (
        serve(answering(b"<html>", status)) as url,
        open_models(main=route(CHAT, f"{url}/docs?key=hunter2")) as models,
    ):
        with pytest.raises(Unavailable, match=f"from {url}/docs/chat/completions(:|$)"):
            await ask(models)


@pytest.mark.parametrize(
    "error",
    [
        {"message": "No.", "code": "model_not_found"},
        {"message": "acme/big is not a valid model ID"},
        {"message": "Invalid model: big"},
        {"message": "Model Not Exist"},
        {"message": "The provided model identifier is invalid."},
        {"message": "The model `big` has been decommissioned"},
    ],
)
def test_an_unknown_model_is_the_routes_fault(error):
    assert from_response(400, {}, json.dumps({"error": error}).encode()).cause == "down"


@pytest.mark.parametrize(
    ("status", "words", "cause"),
    [
        (400, "The supported API model names are small or big", "down"),
        (400, "model_not_supported", "down"),
        (400, "model_not_available", "down"),
        (400, "Incorrect API key provided", "down"),
        (400, "API key expired", "down"),
        (400, "This model's maximum prompt length is 8", "overflow"),
        (400, "Your request exceeded model token limit: 8", "overflow"),
        (400, "Prompt exceeds max length", "overflow"),
        (422, "`inputs` tokens + `max_new_tokens` must be <= 8", "overflow"),
        (400, "The input (9 tokens) is longer than the model's context length (8 tokens).", "overflow"),
        (400, "tokens to keep from the initial prompt is greater than the context length", "overflow"),
        (400, "prompt too long; exceeded max context length by 1 tokens", "overflow"),
        (400, "Range of input length should be [1, 8]", "overflow"),
        (400, "output_parse_failed", "garbled"),
        (498, "No capacity", "transient"),
    ],
)
def test_other_hosts_words_lead_to_the_same_actions(status, words, cause):
    assert from_response(status, {}, json.dumps({"error": words}).encode()).cause == cause


def test_openrouter_shows_the_cause_that_it_was_given():
    raw = json.dumps({"error": {"message": "prompt is too long"}})
    error = {"message": "Provider returned error", "metadata": {"raw": raw}}
    failure = from_response(400, {}, json.dumps({"error": error}).encode())
    assert (failure.cause, str(failure)) == (
        "overflow",
        "HTTP 400: Provider returned error: prompt is too long",
    )


@pytest.mark.parametrize(
    ("protocol", "ending"),
    [
        (CHAT, chunk("tired", content="Half")),
        (ANTHROPIC, {"type": "message_delta", "delta": {"stop_reason": "tired"}}),
        (GEMINI, {"candidates": [{"finishReason": "tired"}]}),
    ],
)
def test_an_unknown_finish_reason_is_no_reply(protocol, ending):
    with pytest.raises(Failure, match="stopped with `tired`"):
        read(protocol, sse(ending))


@pytest.mark.parametrize("name", ["num_cached_tokens", "cached_tokens", "prompt_cache_hit_tokens"])
def test_usage_may_be_inside_the_choice_and_name_cache_hits_in_its_own_way(name):
    usage = {"prompt_tokens": 90, "completion_tokens": 4, name: 64}
    beside, inside = chunk("stop") | {"usage": usage}, chunk("stop")
    inside["choices"][0]["usage"] = usage
    assert read(CHAT, sse(beside)).usage == read(CHAT, sse(inside)).usage == Usage(90, 64, 0, 4)


async def test_a_call_in_history_has_content_and_reasoning_for_a_host_that_requires_them():
    async with (
        ScriptedModel(lambda _: Reply("ok")) as server,
        open_models(main={"host": "moonshot", "model": "kimi", "base_url": server.base_url(CHAT)}) as models,
    ):
        await ask(models, history=[[event("Hello"), *step(ToolCall("c", "lookup", {}))]])
    [call] = [message for message in json.loads(server.seen[0].body)["messages"] if "tool_calls" in message]
    assert (call["content"], call["reasoning_content"]) == (None, " ")


def test_null_arguments_are_none():
    call = {"id": "c", "function": {"name": "f", "arguments": "null"}}
    reply = read(CHAT, sse(chunk("tool_calls", tool_calls=[call])))
    assert (reply.parts, reply.malformed) == ((ToolCall("c", "f", {}),), ())


def test_plain_reasoning_in_a_response_is_kept_for_the_next_call():
    item = {
        "type": "reasoning",
        "id": "r",
        "summary": [],
        "content": [{"type": "reasoning_text", "text": "Hm."}],
    }
    (state,) = read(RESPONSES, sse({"type": "response.completed", "response": {"output": [item]}})).parts
    assert json.loads(state.data) == item


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_tool_may_begin_with_a_digit(protocol):
    tools = [ToolDefinition("2fa", "", {})]
    async with scripted(protocol, lambda seen: Reply(calls=[Call(*seen.tools)])) as (_, models):
        reply = await ask(models, tools=tools)
        await ask(models, user_text("go"), *step(*reply.parts), tools=tools)
    assert visible(reply)[0].name == "2fa"


def test_a_reference_into_a_flattened_root_still_leads_somewhere():
    tree = {"type": "array", "items": {"anyOf": [{"type": "integer"}, {"$ref": "#/anyOf/0/properties/a~1b"}]}}
    schema = {"anyOf": [{"properties": {"a/b": tree}}, {"properties": {"c": tree["items"]["anyOf"][1]}}]}
    validator = jsonschema.Draft202012Validator(acceptable(schema, ()))
    assert validator.is_valid({"c": [1, [2]]})
    assert not validator.is_valid({"c": [1, ["x"]]})


@pytest.mark.parametrize("finished", [True, False])
def test_gemini_arguments_may_come_a_value_at_a_time(finished):
    values = [
        {"jsonPath": "$.rows[0].name", "stringValue": "An"},
        {"jsonPath": "$.rows[0].name", "stringValue": "a"},
        {"jsonPath": "$.rows[1].age", "numberValue": 7},
        {"jsonPath": "$['all of them']", "boolValue": False},
    ]
    calls = [{"name": "f", "willContinue": True}, {"partialArgs": values, "willContinue": not finished}]
    chunks = [{"candidates": [{"content": {"parts": [{"functionCall": call}]}}]} for call in calls]
    reply = read(GEMINI, sse(*chunks, {"candidates": [{"finishReason": "STOP"}]}))
    whole = {"rows": [{"name": "Ana"}, {"age": 7}], "all of them": False}
    assert (reply.parts[0].arguments, reply.malformed) == ((whole, ()) if finished else ({}, (0,)))


@pytest.mark.parametrize(
    ("event", "stop"),
    [
        ({"candidates": [{"finishReason": "MAX_TOKENS"}]}, "cut"),
        ({"candidates": [{"finishReason": "RECITATION"}]}, "refused"),
        ({"promptFeedback": {"blockReason": "OTHER"}}, "refused"),
    ],
)
def test_gemini_says_why_it_stopped(event, stop):
    assert read(GEMINI, sse(event)).stop == stop


def test_a_second_reply_spliced_into_the_first_is_tried_again():
    first, second = ({"type": "message_start", "message": {"id": name}} for name in "ab")
    block = {"type": "content_block_start", "content_block": {"type": "text", "text": "Hal"}}
    with pytest.raises(Failure, match="second reply"):
        read(ANTHROPIC, sse(first, block, second, block, {"type": "message_stop"}))
