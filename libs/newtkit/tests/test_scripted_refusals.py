import json

import pytest

from newtkit.scripted import Call, Refusal, Result, Rules, check
from support.scripted_requests import ANTHROPIC, CHAT, MARKERS, PROTOCOLS, RESPONSES, SCHEMA, Requests

A, R, C = Requests(ANTHROPIC), Requests(RESPONSES), Requests(CHAT)
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
VERSION = {"anthropic-version": "2026-10-21"}
UPDATE = [{"type": "configuration_update", "reasoning": {"effort": "high"}}]
EFFORT = [{"role": "system", "content": [], "output_config": {"effort": "high"}}]


def step(r, call_id, **call):
    return r.check(r.user(), r.calls(call_id, **call), r.results(call_id))


def schema(r, **keywords):
    return r.check(r.user(), tools=[r.tool(schema=SCHEMA | keywords)])


def to_mistral(*parts):
    body = {"model": "m", "stream": True, "messages": [message for part in parts for message in part]}
    return check(CHAT, json.dumps(body).encode(), rules=host("mistral"))


def host(name):
    return Rules(chat_host=name)


EVERYWHERE = {
    "without results": lambda r: r.check(r.user(), r.calls("a", "b"), r.results("a")),
    "without results immediately": lambda r: r.check(r.user(), r.calls("a"), r.user(), r.results("a")),
    "'b' has no unanswered call": lambda r: r.check(r.user(), r.results("b")),
    "'a' has no unanswered call": lambda r: r.check(r.user(), r.calls("a"), r.results("a", "a")),
    "ids must be unique": lambda r: r.check(r.user(), r.calls("a", "a"), r.results("a", "a")),
    "'a.b' does not match": lambda r: r.check(r.user(), tools=[r.tool("a.b")]),
    "'x{65}' does not match": lambda r: r.check(r.user(), tools=[r.tool("x" * 65)]),
    "'a/b' does not match": lambda r: step(r, "a", name="a/b"),
    "names must be unique": lambda r: r.check(r.user(), tools=[r.tool(), r.tool()]),
    "root must have type": lambda r: schema(r, type="string"),
    "oneOf is not": lambda r: schema(r, oneOf=[]),
    "anyOf is not": lambda r: schema(r, anyOf=[]),
    "allOf is not": lambda r: schema(r, allOf=[]),
    "effort 'low'": lambda r: r.check(r.user(), rules=Rules(efforts=()), **r.effort("low")),
    "Unknown parameter: 'colour'": lambda r: r.check(r.user(), colour="red"),
    "unknown field `colour`": lambda r: r.check(r.user(mark={"colour": "red"})),
    "null is not allowed": lambda r: r.check(r.user(), metadata=None),
    "At least one message": lambda r: r.check(),
    "must not be (an )?empty": lambda r: r.check([{"role": "user", "content": []}]),
    "only streams": lambda r: r.check(r.user(), stream=False),
    "truncated": lambda r: check(r.protocol, b'{"model":'),
    "Expected `object`": lambda r: check(r.protocol, b"[]"),
    "required field `model`": lambda r: check(r.protocol, b"{}"),
}
ON_OPENAI = {
    "enum is not": lambda r: schema(r, enum=[]),
    "not is not": lambda r: schema(r, **{"not": {}}),
    "array has no items": lambda r: schema(r, properties={"a": {"anyOf": [{"type": ["array", "null"]}]}}),
    "not a JSON object": lambda r: step(r, "a", arguments='{"q":'),
    "length >= 1": lambda r: step(r, ""),
    "prompt_cache_key": lambda r: r.check(r.user(), prompt_cache_key="k" * 65),
    "breakpoint is not supported": lambda r: r.check(r.user(mark=True), rules=Rules(markers=False)),
    "options is not supported": lambda r: r.check(
        r.user(), prompt_cache_options={}, rules=Rules(markers=False)
    ),
    "`cache_control`": lambda r: r.check(r.user(mark=MARKERS[ANTHROPIC])),
}
ON_ANTHROPIC = {
    "anthropic-version": lambda r: r.check(r.user(), headers={"x-api-key": "k"}),
    "max_tokens": lambda r: check(ANTHROPIC, b'{"model":"m","messages":[]}'),
    "temperature": lambda r: r.check(r.user(), temperature=1, headers=VERSION),
    "non-whitespace": lambda r: r.check(r.user(" \n")),
    "non-whitespace text": lambda r: r.check(r.user(), system=""),
    "end with a user": lambda r: r.check(r.user(), r.says()),
    "cannot be forced": lambda r: r.check(r.user(), tool_choice={"type": "any"}),
    "'x.0' must match": lambda r: step(r, "x.0"),
    "ids must be unique: 'a'": lambda r: r.check(r.user(), (r.calls("a") + r.results("a")) * 2),
    "property 'a b'": lambda r: schema(r, properties={"a b": {}}),
    "'enabled' is not": lambda r: r.check(r.user(), thinking={"type": "enabled", "budget_tokens": 2000}),
    "'adaptive' is not": lambda r: r.check(
        r.user(), thinking={"type": "adaptive"}, rules=Rules(thinking="enabled")
    ),
    "from 1024": lambda r: r.check(
        r.user(), thinking={"type": "enabled", "budget_tokens": 1023}, rules=Rules(thinking="enabled")
    ),
    "below max_tokens": lambda r: r.check(
        r.user(), thinking={"type": "enabled", "budget_tokens": 4000}, rules=Rules(thinking="enabled")
    ),
    "Found 5": lambda r: r.check(r.user(mark=True) * 4, mark_system=True),
    "provided. Found 5": lambda r: r.check(r.user(mark=True) * 4, r.user(), **MARKERS[ANTHROPIC]),
    "must not follow": lambda r: r.check(r.user(mark=HOUR), mark_system=True),
    "unknown field `cache_control`": lambda r: r.check(
        r.user(),
        [{"role": "assistant", "content": [{"type": "thinking", "thinking": "", "signature": "s", **HOUR}]}],
        r.user(),
    ),
    "needs the beta": lambda r: r.check(EFFORT, r.user(), headers=VERSION),
    "belong in assistant": lambda r: r.check([r.calls("a")[0] | {"role": "user"}]),
}
ON_RESPONSES = {
    "length <= 64": lambda r: step(r, "a" * 65),
    ">= 16": lambda r: r.check(r.user(), max_output_tokens=15),
    "adjacent": lambda r: r.check(UPDATE * 2, r.user()),
    "must be output_text": lambda r: r.check(r.user(), r.says([r.part("Hi", mark=True)]), r.user()),
    "unknown field `prompt_cache_breakpoint`": lambda r: r.check(
        r.user(), r.says([{"type": "output_text", "text": "Hi", **MARKERS[RESPONSES]}]), r.user()
    ),
    "instructions": lambda r: r.check(r.user(), instructions=[r.part("Hi", mark=True)]),
}
ON_CHAT = {
    "length <= 40": lambda r: step(r, "a" * 41),
    "length <= 128": lambda r: r.check(r.user(), tools=[r.tool(f"t{n}") for n in range(129)]),
    "needs content or tool_calls": lambda r: r.check(r.user(), r.says(None), r.user()),
    "immediately after: a": lambda r: r.check(r.user(), r.calls("a"), r.says(), r.results("a")),
    "must alternate": lambda r: r.check(r.user(), r.user(), rules=Rules(alternate_roles=True)),
    "use /v1/responses": lambda r: r.check(r.user(), rules=host("openai")),
    "use max_completion_tokens": lambda r: r.check(r.user(), max_tokens=9, rules=host("openai")),
    "max_completion_tokens: Extra": lambda r: r.check(r.user(), rules=host("mistral")),
    "9 alphanumerics": lambda r: to_mistral(r.user(), r.calls("a"), r.results("a")),
    "'user' after role 'tool'": lambda r: to_mistral(r.calls("a" * 9), r.results("a" * 9), r.user()),
    'Unknown name "store"': lambda r: r.check(r.user(), store=False, rules=host("gemini")),
    "'reasoning_content' is unsupported": lambda r: r.check(
        r.user(), [r.says()[0] | {"reasoning_content": "Hm"}], r.user(), rules=host("groq")
    ),
    "Missing reasoning_content": lambda r: r.check(
        r.user(), r.calls("a"), r.results("a"), rules=host("deepseek")
    ),
}
REFUSED = {
    ANTHROPIC: EVERYWHERE | ON_ANTHROPIC,
    RESPONSES: EVERYWHERE | ON_OPENAI | ON_RESPONSES,
    CHAT: EVERYWHERE | ON_OPENAI | ON_CHAT,
}


@pytest.mark.parametrize(("protocol", "why"), [(name, why) for name in REFUSED for why in REFUSED[name]])
def test_refuses_what_the_provider_refuses(protocol, why):
    with pytest.raises(Refusal, match=why):
        REFUSED[protocol][why](Requests(protocol))


def test_accepts_what_lies_just_inside_the_rules():
    A.check(A.user(mark=True) * 3, mark_system=HOUR)
    A.check(A.user(), temperature=1, headers={"Anthropic-Version": "2023-06-01"})
    A.check(A.user(), thinking={"type": "enabled", "budget_tokens": 1024}, rules=Rules(thinking="enabled"))
    A.check(A.user(), tool_choice={"type": "any"}, rules=Rules(forced_tool_choice=True))
    schema(A, properties={"a.b": {"type": "array"}}, enum=[{}])
    R.check(R.user(mark=True) * 9, max_output_tokens=16, prompt_cache_key="k" * 64)
    schema(R, properties={"a b": {"default": {"type": "array"}}})
    step(R, "a." * 32)
    step(C, "a." * 20)
    C.check(C.user(), (C.calls("a") + C.results("a")) * 2, rules=Rules(alternate_roles=True))
    C.check(C.user(), reasoning_effort="none", rules=host("openai"))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_script_sees_the_same_request_on_every_protocol(protocol):
    r = Requests(protocol)
    turn = r.user("Find it") + r.says("Looking.") + r.calls("a", "b") + r.results("b", "a")
    seen = r.check(turn, **r.effort("low"))
    assert (seen.model, seen.system, seen.effort, seen.max_tokens) == ("m", "Be brief.", "low", 4000)
    assert seen.tools["search"].schema == SCHEMA
    assert [message.role for message in seen.messages] == ["user", "assistant", "tool"]
    assert seen.calls == [Call("search", {"q": "x"}, "a"), Call("search", {"q": "x"}, "b")]
    assert seen.last_results == [Result("b", "search", "found"), Result("a", "search", "found")]
    assert (seen.last_user_text, seen.step, seen.text) == ("Find it", 1, "Find it\nLooking.\nfound\nfound")

    steered = r.check(turn, r.user("Stop", mark=True), r.user("now"), mark_system=True)
    assert (steered.last_user_text, steered.step, steered.last_results) == ("Stop\nnow", 0, seen.results)
    assert steered.extends(seen)
    assert not seen.extends(steered)
    assert not r.check(turn, r.user("Stop"), system="Be long.").extends(seen)
    assert r.check(turn, r.says(), r.user()).last_results == []


def test_responses_makes_optional_arguments_required_unless_strict_is_false():
    tool = {key: value for key, value in R.tool().items() if key != "strict"}
    assert R.check(R.user(), tools=[tool]).tools["search"].schema["required"] == ["q"]


HELLO, HI = ({"role": role, "parts": [{"text": "Hello"}]} for role in ("user", "model"))
CALL = {"role": "model", "parts": [{"functionCall": {"name": "f"}}]}
RESULT = {"parts": [{"functionResponse": {"name": "f", "response": {}}}]}


@pytest.mark.parametrize(
    ("contents", "complaint"),
    [
        ([HELLO, CALL, RESULT], "missing a thought_signature"),
        ([HELLO, HI, CALL, RESULT, HELLO], "immediately after a user turn"),
        ([HELLO, CALL, {"parts": RESULT["parts"] * 2}, HELLO], "number of function response parts"),
        ([{"parts": [{"text": ""}]}], "must have a text"),
    ],
)
def test_refuses_what_gemini_refuses(contents, complaint):
    with pytest.raises(Refusal, match=complaint):
        check("gemini", json.dumps({"contents": contents}).encode())


def test_a_field_that_the_scripted_gemini_would_not_read_is_refused():
    with pytest.raises(Refusal, match="Unknown parameter: 'system_instruction'"):
        check("gemini", json.dumps({"contents": [], "system_instruction": {"parts": []}}).encode())
