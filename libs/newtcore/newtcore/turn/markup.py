"""This module recognises a tool call that came as text, which happens when a host fails to parse the call."""

import re

from newtcore.codec import JsonObject, decode
from newtcore.errors import Invalid

_TAGS = "tool_calls?|tool_use|toolcall|function_calls?|function(?==)|invoke(?= name)"
_OPENING_TAG = re.compile(rf"<(?:[\w-]{{1,20}}:)?({_TAGS})[\s=>]", re.IGNORECASE)
# These are the special tokens of Mistral, Llama, Kimi, DeepSeek and gpt-oss. DeepSeek's bar is full-width.
_TOKEN = re.compile(
    r"\[TOOL_CALLS]|<[|\uff5c](?:python_tag|tool[_\u2581]call|DSML|channel\|>commentary to=)|```tool_code\s"
)
_FENCE = re.compile(r"```(?:json|xml)?\s")


def is_written_call(text: str, tools: frozenset[str]) -> bool:
    """Return True if the text is nothing but a call. Prose that quotes one is still a reply."""
    text = text.strip()
    if (fence := _FENCE.match(text)) and text.endswith("```"):
        text = text[fence.end() : -3].strip()
    if tag := _OPENING_TAG.match(text):
        return text.endswith(">") or f"{tag[1]}>" not in text[tag.end() :]  # The host may drop the last tag.
    return bool(_TOKEN.match(text)) or (text.startswith("{") and _is_json_call(text, tools))


def _is_json_call(text: str, tools: frozenset[str]) -> bool:
    try:
        call = decode(text.encode(), JsonObject)
    except Invalid:
        return False
    name = call.get("name")
    return isinstance(name, str) and name in tools and ("arguments" in call or "parameters" in call)
