"""Build the OpenAPI document from the list of operations, and from the types that check requests."""

import re
from importlib.metadata import version
from typing import Any

from msgspec.json import schema

from newt_gateway.adapters.dispatch import Operation
from newt_gateway.adapters.http.responses import EVENT_STREAM, JSON
from newt_gateway.adapters.http.schemas import describe_frames, describe_type
from newt_gateway.adapters.operations import OPERATIONS
from newtapi.records import WebhookBody
from newtapi.requests import Id, Key
from newtapi.responses import Error, Export, HistoryList
from newtapi.tenants import BudgetAlert
from newtcore.codec import JsonObject

_REFUSALS = {
    400: "The body, the query or a name in the path is not valid.",
    401: "The token is missing or wrong, or there is no such agent.",
    403: "A session token may not do this.",
    404: "There is no such session, event, file, timer, approval, webhook or tenant.",
    408: "The body stopped, or came too slowly.",
    409: "The session's state does not allow this.",
    413: "The body is too large.",
    429: "The inbox is full, or the caller is over a limit. Try again after `Retry-After` seconds.",
    503: "Postgres does not answer. Try again after `Retry-After` seconds.",
}
_STREAMS = {
    "frames": "Server-sent events. The `data` of each is a `#/components/schemas/Frame`.",
    "chat": "Server-sent events, as the AI SDK's UI message stream.",
}
_DOCUMENTS: dict[str, Any] = {"history": HistoryList, "export": Export}
_ANY_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}, "*/*": {}}
_SEGMENTS = {"agent": Key, "key": Key, "id": Id, "name": Id, "tenant": Key}


def openapi_document() -> JsonObject:
    schemas: JsonObject = {}
    paths: dict[str, JsonObject] = {}
    for operation in OPERATIONS:
        paths.setdefault(operation.path, {})[operation.method.lower()] = _describe(operation, schemas)
    paths["/healthz"] = {
        "get": {
            "operationId": "get_health",
            "summary": "Whether the gateway can reach Postgres.",
            "security": [],
            "responses": {
                "200": {"description": "It can.", "content": _content(dict[str, str], schemas)},
                "503": {"description": _REFUSALS[503], "content": _content(Error, schemas)},
            },
        }
    }
    describe_frames(schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "newt event API", "version": version("newt-runtime")},
        "security": [{"token": []}],
        "paths": paths,
        "webhooks": {
            "turn": _webhook("A turn has ended.", WebhookBody, schemas),
            "budget": _webhook("A budget is nearly or wholly spent.", BudgetAlert, schemas),
        },
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer"},
                "session_token": {"type": "http", "scheme": "bearer"},
                "session_token_in_query": {"type": "apiKey", "in": "query", "name": "token"},
            },
        },
    }


def _describe(operation: Operation, schemas: JsonObject) -> JsonObject:
    responses: JsonObject = {str(operation.status): {"description": "Done."}}
    if operation.streams in _STREAMS:
        responses["200"] = {"description": _STREAMS[operation.streams], "content": {EVENT_STREAM: {}}}
    elif operation.gives_file:
        responses["200"] = {"description": "The file.", "content": _ANY_FILE}
    elif answer := _DOCUMENTS[operation.streams] if operation.streams else operation.returns:
        responses[str(operation.status)]["content"] = _content(answer, schemas)
    refusals = {400, 401, 403, 503, *operation.refusals}
    described: JsonObject = {
        "operationId": operation.name,
        "summary": operation.handler.__doc__,
        "parameters": _parameters(operation.path, operation.query),
    }
    if operation.browsers:
        refusals.add(429)
        in_query: list[JsonObject] = [{"session_token_in_query": []}] if operation.streams == "frames" else []
        described["security"] = [{"token": []}, {"session_token": []}, *in_query]
    if operation.takes_file:
        described["requestBody"] = {"required": True, "content": _ANY_FILE}
    if body := operation.body:
        refusals |= {408, 413, 429}
        content = _content(body, schemas)
        described["requestBody"] = {"required": bool(schemas[body.__name__]["required"]), "content": content}
    described["responses"] = responses | {
        str(status): {"description": _REFUSALS[status], "content": _content(Error, schemas)}
        for status in sorted(refusals)
    }
    return described


def _parameters(path: str, query: Any) -> list[JsonObject]:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": schema(_SEGMENTS[name])}
        for name in re.findall(r"{(\w+)}", path)
    ]
    if not query:
        return parameters
    fields = schema(query)["$defs"][query.__name__]
    for name, field in fields["properties"].items():
        # A query cannot hold null, so the parameter's schema is the type without it.
        given = next(each for each in field.get("anyOf", [field]) if each.get("type") != "null")
        parameters.append(
            {"name": name, "in": "query", "required": name in fields["required"], "schema": given}
        )
    return parameters


def _webhook(summary: str, body: Any, schemas: JsonObject) -> JsonObject:
    return {
        "post": {
            "summary": summary,
            "requestBody": {"required": True, "content": _content(body, schemas)},
            "responses": {
                "2XX": {"description": "It is delivered. After any other answer it is sent again."}
            },
        }
    }


def _content(kind: Any, schemas: JsonObject) -> JsonObject:
    return {JSON: {"schema": describe_type(kind, schemas)}}
