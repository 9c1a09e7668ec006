"""This script stands in for a model until you have an API key: it calls the tool that the person names."""

import json
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from newtkit.scripted.cache import PromptCache
from newtkit.scripted.protocols import check, render
from newtkit.scripted.rules import Refusal
from newtkit.scripted.script import Call, Failure, Reply
from newtkit.scripted.seen import Seen, Tool
from newtkit.scripted.stream import openai_error

if TYPE_CHECKING:
    from starlette.types import ASGIApp

_SEND = "send_message"
_UNLISTED = (_SEND, "end_turn", "batch", "checkpoint", "glob", "grep", "remember", "search_history")
_STAMP = re.compile(r"^\[\d{4}-\d\d-\d\dT[^]]*]\n", re.MULTILINE)
_ANSWERED = re.compile(r"<answered_call>\n.* to (?P<tool>\S+)\. .*\n+Arguments: .*\nResult: (?P<result>.*)")


def stand_in(seen: Seen) -> Reply:
    """Call the tool that a message like `add_task Buy milk` or `add_task {"title": "Buy milk"}` names.

    It answers with `send_message` if the agent has that tool, and else in text.
    """
    if "<compaction>" in seen.last_user_text:
        return Reply(calls=[Call("checkpoint", {"memory": ["The person has been trying out tools."]})])
    if seen.step == 0:
        if answered := _ANSWERED.search(seen.last_user_text):
            return _answer(seen, f"{answered['tool']} says: {answered['result']}")
        name, _, rest = _STAMP.split(seen.last_user_text)[-1].strip().partition(" ")
        if name in seen.tools:
            return Reply(calls=[Call(name, _arguments(seen.tools[name], rest.strip()))])
        return _answer(seen, _introduction(seen))
    result = seen.last_results[-1]
    if result.name in (_SEND, "end_turn"):
        return Reply(calls=[Call("end_turn")])
    if result.content.startswith("Nothing was done yet"):
        return _answer(seen, f"{result.name} needs your approval.")
    return _answer(
        seen, f"{result.name} says: {result.content.partition('(workspace pages changed')[0].strip()}"
    )


def stand_in_app() -> "ASGIApp":
    """Serve `stand_in` as an ASGI app. Its URL can be the `base_url` of an `openai-chat` route."""
    from starlette.requests import Request
    from starlette.responses import JSONResponse, Response
    from starlette.routing import Route, Router

    cache = PromptCache()

    async def complete(request: Request) -> Response:
        try:
            seen = check("openai-chat", await request.body())
        except Refusal as refusal:
            return JSONResponse(openai_error(Failure(400, str(refusal), code=refusal.code)), 400)
        return Response(render(seen, stand_in(seen), cache=cache), media_type="text/event-stream")

    return Router([Route("/chat/completions", complete, methods=["POST"])])


def _arguments(tool: Tool, text: str) -> Any:
    """Make the arguments. A JSON object is used as it is, and other text goes to the first parameter."""
    parameters = tool.schema.get("properties", {})
    if text.startswith("{"):
        return text
    if not (text and parameters):
        return {}
    name = next(iter(tool.schema.get("required") or parameters))
    if parameters[name].get("type") != "string":
        with suppress(ValueError):
            return {name: json.loads(text)}
    return {name: text}


def _answer(seen: Seen, text: str) -> Reply:
    if _SEND in seen.tools:
        return Reply(calls=[Call(_SEND, {"text": text}), Call("end_turn")])
    return Reply(text)


def _introduction(seen: Seen) -> str:
    usages = [
        " ".join([name, *(each.upper() for each in tool.schema.get("required", ()))])
        for name, tool in seen.tools.items()
        if name not in _UNLISTED
    ]
    return "\n".join(["I am a stand-in, not a model. Name a tool, and I will call it:", *usages])
