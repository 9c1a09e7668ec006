"""Streams as hosts really send them."""

import json

import pytest

from newt_provider_client.failure import Failure
from newtapi.content import Text, ToolCall
from newtapi.records import Usage
from newtkit.scripted import Call, Reply
from support.provider_client import ANTHROPIC, CHAT, PROTOCOLS, RESPONSES, ask, chunk, read, scripted, sse

every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


def call(index=None, call_id=None, name=None, arguments=None):
    return chunk(
        tool_calls=[{"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}]
    )


A, B = '{"a":1}', '{"b":2}'


@pytest.mark.parametrize(
    ("deltas", "ids"),
    [
        ([call(0, "x", "f", A[:3]), call(1, "y", "f"), call(0, None, None, A[3:]), call(1, "", "", B)], "xy"),
        ([call(0, "x", "f", A), call(0, "y", "f", B)], "xy"),
        ([call(None, "x", "f", A), call(None, "y", "f", B[:3]), call(None, None, None, B[3:])], "xy"),
        ([call(None, "", "f", A), call(None, "", "f", B)], ("", "")),
        ([call(0, "x", "f", A), call(1, "x", "f", B)], "xx"),
        ([call(0, "x", "f", A), call(0, "x", "f", B)], "xx"),
        ([call(0, "x", "f", A[:3]), call(0, "x", "f", A[3:]), call(1, "y", "f", {"b": 2})], "xy"),
        ([call(0, "x", "f"), call(0, "z", None, A), call(1, "y", None, B), call(1, None, "f")], "xy"),
    ],
    ids=[
        *("interleaved", "same index", "no index", "no id", "same id", "same both", "repeated name"),
        "late name",
    ],
)
def test_parallel_calls_are_told_apart(deltas, ids):
    reply = read(CHAT, sse(*deltas, chunk("stop", content=None)))
    assert reply.parts == (ToolCall(ids[0], "f", {"a": 1}), ToolCall(ids[1], "f", {"b": 2}))
    assert (reply.stop, reply.malformed) == ("complete", ())


@pytest.mark.parametrize("protocol", [ANTHROPIC, RESPONSES, CHAT])  # Gemini's arguments are never text.
@pytest.mark.parametrize(
    ("answer", "stop", "malformed"),
    [
        (Reply(calls=[Call("lookup", "")]), "complete", ()),
        (Reply(calls=[Call("lookup", "[1]"), Call("lookup"), Call("lookup", '{"a":')]), "complete", (0, 2)),
        (Reply(calls=[Call("lookup", '{"a":' + "[" * 5000 + "]" * 5000 + "}")]), "complete", (0,)),
        (Reply(calls=[Call("lookup", '{"to": "an')], stop="cut"), "cut", (0,)),
        (Reply(calls=[Call("lookup", "")], stop="cut"), "cut", (0,)),
        (Reply(calls=[Call("lookup", {})], stop="mislabelled_cut"), "cut", ()),
        (Reply(stop="refused"), "refused", ()),
        (Reply(" \n"), "complete", ()),
        (Reply(), "complete", ()),
    ],
)
async def test_a_reply_that_must_not_be_acted_on_says_so(protocol, answer, stop, malformed):
    async with scripted(protocol, lambda _: answer) as (_, models):
        reply = await ask(models)
    assert (reply.stop, reply.malformed) == (stop, malformed)
    assert [part.arguments for part in reply.parts] == [{}] * len(answer.calls)


def anthropic(*events, stop="end_turn", start=None, end=None):
    return sse(
        {"type": "message_start", "message": {"usage": start}},
        *events,
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": end},
        {"type": "message_stop"},
    )


def completed(*events, **response):
    return sse(*events, {"type": "response.completed", "response": response})


def block(**fields):
    return {"type": "content_block_start", "content_block": fields}


def done(**item):
    return {"type": "response.output_item.done", "item": item}


BAD_TEXT = "a\0b\ud83d"
BAD_ARGUMENTS = json.dumps({"q": BAD_TEXT})


@pytest.mark.parametrize(
    ("protocol", "stream"),
    [
        (CHAT, sse(chunk(content=BAD_TEXT), call(0, "x", "f", BAD_ARGUMENTS), "[DONE]")),
        (
            ANTHROPIC,
            anthropic(
                block(type="text", text=BAD_TEXT),
                block(type="tool_use", id="x", name="f", input={"q": BAD_TEXT}),
            ),
        ),
        (
            RESPONSES,
            completed(
                done(type="message", content=[{"text": BAD_TEXT}]),
                done(type="function_call", call_id="x", name="f", arguments=BAD_ARGUMENTS),
            ),
        ),
    ],
    ids=["chat", "anthropic", "responses"],
)
def test_nul_half_an_emoji_and_broken_utf8_become_the_replacement_character(protocol, stream):
    mended = "a\ufffdb\ufffd"
    expected = (Text(mended), ToolCall("x", "f", {"q": mended}))
    assert read(protocol, stream).parts == expected
    assert read(protocol, stream.replace(rb"b\ud83d", b"b\xf0\x9f")).parts == expected


CACHE = {"cached_tokens": 60, "cache_write_tokens": 30}
COUNTS = {"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": CACHE}
HI = chunk("stop", content="Hi")


@pytest.mark.parametrize(
    ("protocol", "stream"),
    [
        (CHAT, sse(HI | {"usage": None}, {"choices": [], "usage": COUNTS}, "[DONE]")),
        (CHAT, sse(HI | {"usage": COUNTS}, {"usage": {"prompt_tokens": None, "completion_tokens": 5}})),
        (CHAT, sse(HI | {"x_groq": {"usage": COUNTS}})),
        (CHAT, sse(HI | {"usage": COUNTS | {"completion_tokens": 1, "total_tokens": 105}})),
        (
            RESPONSES,
            completed(usage={"input_tokens": 100, "input_tokens_details": CACHE, "output_tokens": 5}),
        ),
        (
            ANTHROPIC,
            anthropic(
                start={"input_tokens": 10, "cache_read_input_tokens": 60, "output_tokens": 1},
                end={"input_tokens": None, "cache_creation_input_tokens": 30, "output_tokens": 5},
            ),
        ),
    ],
    ids=["own chunk", "repeated", "groq", "gemini", "responses", "anthropic"],
)
def test_usage_means_the_same_on_every_host(protocol, stream):
    assert read(protocol, stream).usage == Usage(100, 60, 30, 5)


def test_the_output_count_that_opens_a_message_is_not_taken_for_its_last():
    stream = anthropic(block(type="text", text="word " * 400), start={"input_tokens": 10, "output_tokens": 1})
    reply = read(ANTHROPIC, stream)
    assert reply.estimated and reply.usage.input_tokens == 10 and reply.usage.output_tokens >= 500


@every_protocol
async def test_absent_usage_is_estimated(protocol):
    async with scripted(protocol, lambda _: Reply("word " * 400, usage=False)) as (model, models):
        reply = await ask(models, max_output_tokens=100)
    assert reply.usage.input_tokens == (len(model.seen[0].body) + 3) // 4
    assert 500 <= reply.usage.output_tokens <= 520
    assert reply.stop == "complete"  # an estimate is no evidence of a cut


@pytest.mark.parametrize(
    ("protocol", "stream", "cause"),
    [
        (CHAT, sse({"error": {"code": 502, "message": "upstream"}}), "transient"),
        (CHAT, sse({"error": {"code": 402, "message": "credits"}}), "down"),
        (CHAT, sse({"error": {"code": 400, "message": "maximum context length"}}), "overflow"),
        (CHAT, sse({"error": "out of memory"}), "transient"),
        (CHAT, sse(chunk("error", content="Half"), "[DONE]"), "transient"),
        (CHAT, sse(HI, {"error": {"type": "server_error"}}), "transient"),
        (CHAT, sse("[DONE]"), "transient"),
        (
            CHAT,
            sse(call(0, "x", "f", '{"n":1'), '{"choices":[{"del', call(0, None, None, "}"), HI),
            "transient",
        ),
        (CHAT, b"<html>Sign in to the network</html>", "transient"),
        (CHAT, b'{"error": {"code": 401, "message": "no"}}', "down"),
        (ANTHROPIC, sse({"type": "error", "error": {"type": "invalid_request_error"}}), "rejected"),
        (ANTHROPIC, anthropic(stop="pause_turn"), "garbled"),
        (ANTHROPIC, anthropic(stop="schema_enforcement_failed"), "garbled"),
        (RESPONSES, completed(status="incomplete", incomplete_details={"reason": "preempted"}), "garbled"),
        (RESPONSES, sse({"type": "error", "code": "context_length_exceeded"}), "overflow"),
        (RESPONSES, sse({"type": "error", "error": {"type": "insufficient_quota"}}), "down"),
        (
            RESPONSES,
            sse({"type": "error", "error": {"type": "invalid_request_error", "code": "rate_limit_exceeded"}}),
            "transient",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_after_200_is_classed_like_any_other(protocol, stream, cause):
    with pytest.raises(Failure) as caught:
        read(protocol, stream)
    assert caught.value.cause == cause


def test_a_refusal_keeps_its_words():
    reply = read(CHAT, sse(chunk(refusal="No."), chunk("stop")))
    assert (reply.stop, reply.parts) == ("refused", (Text("No."),))


def test_a_full_window_cuts_an_anthropic_reply_and_unsigned_thinking_is_dropped():
    stream = anthropic(block(type="thinking", thinking="Hm"), stop="model_context_window_exceeded")
    assert (read(ANTHROPIC, stream).stop, read(ANTHROPIC, stream).parts) == ("cut", ())


def test_a_response_with_an_item_left_open_is_cut_whatever_it_calls_itself():
    delta = {"type": "response.output_text.delta", "delta": "Half"}
    reply = read(RESPONSES, completed({"type": "response.output_item.added"}, delta))
    assert (reply.stop, reply.parts) == ("cut", (Text("Half"),))


def test_items_are_taken_from_the_last_event_if_they_came_nowhere_else():
    output = [
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {"type": "web_search_call", "content": 7},
        {"type": "message", "phase": "commentary", "content": [{"text": "Hi"}]},
    ]
    assert read(RESPONSES, completed(output=output)).parts == (Text("Hi", "commentary"),)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_event_that_is_nested_too_deeply_is_refused(protocol):
    with pytest.raises(Failure, match=r"limits\.json_depth"):
        read(protocol, sse('{"error":' + "[" * 100 + "]" * 100 + "}"))
