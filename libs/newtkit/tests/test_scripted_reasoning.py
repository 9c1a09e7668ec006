import pytest

from newtkit.scripted import Call, Refusal, Reply, Rules
from support.scripted_requests import ANTHROPIC, CHAT, RESPONSES, Requests, events_of

A, R, C = Requests(ANTHROPIC), Requests(RESPONSES), Requests(CHAT)


def thought(call_id, *before, text="Hm"):
    """A step of Anthropic's that thinks and calls, and its result."""
    events = events_of(A.check(*before), Reply(reasoning=text))
    (signature,) = (event["delta"]["signature"] for event in events if "signature" in event.get("delta", ()))
    block = {"type": "thinking", "thinking": text, "signature": signature}
    return [{"role": "assistant", "content": [block]}, *A.calls(call_id), *A.results(call_id)]


@pytest.fixture
def loop():
    steps = []
    for call_id, text in zip("abc", ("Hm", "", "So"), strict=True):
        steps.append(thought(call_id, A.user(), *steps, text=text))
    return steps


def test_thinking_survives_a_loop_moved_markers_and_a_new_tool_choice(loop):
    seen = A.check(A.user(mark=True), *loop, mark_system=True, tool_choice={"type": "none"})
    assert [text for message in seen.messages for text in message.reasoning] == ["Hm", "", "So"]


@pytest.mark.parametrize(
    ("text", "fields"),
    [("Edited", {}), ("Hello", {"system": "New"}), ("Hello", {"tools": [A.tool("other")]})],
)
def test_thinking_is_bound_to_all_that_came_before(loop, text, fields):
    with pytest.raises(Refusal, match="bound to a different conversation"):
        A.check(A.user(text), *loop, **fields)


def test_thinking_can_be_removed_oldest_first_but_not_from_the_middle(loop):
    first, second, third = loop
    A.check(A.user(), first[1:], second, third)
    A.check(A.user(), first[1:], second[1:], third[1:])
    with pytest.raises(Refusal, match="bound to a different conversation"):
        A.check(A.user(), first, second[1:], third)


@pytest.mark.parametrize("edit", [{"thinking": "Other"}, {"signature": "made-up"}])
def test_edited_thinking_is_refused(loop, edit):
    loop[0][0]["content"][0].update(edit)
    with pytest.raises(Refusal, match="Invalid `signature`"):
        A.check(A.user(), loop[0])


def test_the_binding_beta_drops_mismatched_thinking(loop):
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    headers = {"anthropic-version": "2026-10-21"}
    with pytest.raises(Refusal, match="needs the beta"):
        A.check(A.user("Edited"), *loop, thinking=thinking, headers=headers)
    headers["anthropic-beta"] = "thinking-binding-controls-2026-08-01"
    seen = A.check(A.user("Edited"), *loop, thinking=thinking, headers=headers)
    assert not any(message.reasoning for message in seen.messages)


def items(reasoning="Hm", event="done", **fields):
    events = events_of(
        R.check(R.user(), **fields), Reply("So", [Call("search", id="a")], reasoning=reasoning)
    )
    return [each["item"] for each in events if each["type"] == f"response.output_item.{event}"]


def replay(*output, **fields):
    return R.check(R.user(), output, R.results("a"), **fields)


def test_an_item_with_its_id_needs_its_reasoning_item():
    reasoning, message, call = items()
    assert replay(reasoning, message, call).messages[1].reasoning == ["Hm"]
    for output in ([message, *R.calls("a")], [call], [items()[0], call]):
        with pytest.raises(Refusal, match="without its required 'reasoning' item"):
            replay(*output)
    replay(*R.says(), *R.calls("a"))
    replay(*items(reasoning=None))


def test_a_reasoning_item_needs_its_following_item():
    with pytest.raises(Refusal, match="required following item"):
        R.check(R.user(), items()[:1], R.user())


def test_a_reasoning_item_needs_its_whole_encrypted_content():
    with pytest.raises(Refusal, match="not found"):
        replay(*items(include=[]))
    with pytest.raises(Refusal, match="could not be verified"):
        replay(items(event="added")[0], *R.calls("a"))


def test_reasoning_of_another_account_is_refused():
    output = items(headers={"authorization": "Bearer one"})
    replay(*output, headers={"authorization": "Bearer one"})
    with pytest.raises(Refusal) as raised:
        replay(*output, headers={"authorization": "Bearer two"})
    assert raised.value.code == "invalid_encrypted_content"


def deltas(rules, field):
    events = events_of(C.check(C.user()), Reply(calls=[Call("search")] * 2, reasoning="Hm"), rules)
    return [
        item for event in events for choice in event["choices"] for item in choice["delta"].get(field, ())
    ]


def test_gemini_wants_the_thought_signature_within_the_turn():
    rules = Rules(chat_host="gemini")
    first, second = deltas(rules, "tool_calls")
    assert "extra_content" not in second

    def send(call, *later):
        step = [{"role": "assistant", "tool_calls": [call]}]
        C.check(C.user(), step, C.results(call["id"]), *later, rules=rules)

    def signed(signature):
        return second | {"extra_content": {"google": {"thought_signature": signature}}}

    send(first)
    send(signed("skip_thought_signature_validator"))
    send(second, C.user())
    with pytest.raises(Refusal, match="missing a thought_signature"):
        send(second)
    with pytest.raises(Refusal, match="Corrupted"):
        send(signed("made-up"))


def test_openrouter_wants_its_details_whole_and_in_order():
    rules = Rules(chat_host="openrouter")
    details = deltas(rules, "reasoning_details")

    def send(echo):
        return C.check(C.user(), [C.calls("a")[0] | {"reasoning_details": echo}], C.results("a"), rules=rules)

    assert send(details).messages[1].reasoning == ["Hm"]
    for echo in (details[:1], details[::-1]):
        with pytest.raises(Refusal, match="were changed"):
            send(echo)
