"""Check a browser's answer against the form that the tool asked for."""

from time import thread_time

from jsonschema import FormatChecker

from newtcore.codec import JsonObject, encode
from newtcore.errors import Invalid
from newtcore.schemas import check_keywords, errors
from newtcore.session.questions import Question

MAX_ANSWERS_BYTES = 16_384  # Answers are kept small because they are checked on the event loop.

_SLOWEST_SECONDS = 0.5  # A check may use this much CPU time.
_FORMATS = FormatChecker(["date", "email"])


def check_form(question: Question, answers: JsonObject) -> None:
    if len(encode(answers)) > MAX_ANSWERS_BYTES:
        raise Invalid(f"with a session token, `answers` may be {MAX_ANSWERS_BYTES} bytes at most")
    for request_id, fields in answers.items():
        if fields == "decline":
            continue
        match question.requests[request_id]:
            case {"requestedSchema": {"properties": dict(asked)} as schema} if fields.keys() <= asked.keys():
                _check_fields(request_id, fields, schema)
            case _ if fields:
                raise Invalid(f"the answer to `{request_id}` has a field that was not asked for")


def _check_fields(request_id: str, fields: JsonObject, schema: JsonObject) -> None:
    for name, value in fields.items():
        # MCP's forms are always flat, so refuse nested values even if the schema does not.
        items = value if isinstance(value, list) else ()
        if isinstance(value, dict) or not all(isinstance(item, str) for item in items):
            raise Invalid(f"`{name}` in the answer to `{request_id}` must be one value, or a list of strings")
    try:
        check_keywords(schema, "the form")
        deadline = thread_time() + _SLOWEST_SECONDS
        error = next(errors(fields, schema, lambda: thread_time() < deadline, _FORMATS), None)
    except (Invalid, RecursionError):
        raise Invalid(
            f"the form of `{request_id}` cannot be checked, so only the application can accept it"
        ) from None
    if error:
        field = f"`{error.path[0]}` in " if error.path else ""
        raise Invalid(f"{field}the answer to `{request_id}` does not keep to the form's `{error.validator}`")
