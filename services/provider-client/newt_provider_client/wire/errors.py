"""Decide what a host's error means. Hosts agree on little, so this reads statuses, codes and wording."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from math import isfinite
from typing import Any

from newt_provider_client.failure import OUT_OF_QUOTA, Cause, Failure
from newtcore.codec import decode, encode, nested_deeper
from newtcore.errors import Invalid

_ERROR_DEPTH = 32  # A deeper body is read as plain text.
_OVERFLOW = re.compile(
    "context_length_exceeded|prompt is too long|exceeds the context window|maximum context length"
    "|available context size|input token count|reduce the length|exceed context limit|request_too_large"
    "|input is too long|maximum prompt length|exceeded model token limit|prompt exceeds max length"
    r"|`inputs` tokens \+ `max_new_tokens`|(longer|greater) than the (model's )?context length"
    "|prompt too long|maximum allowed input length|range of input length|context window exceeds limit"
    "|more than max tokens allowed",
    re.IGNORECASE,
)
_SPENT = re.compile("insufficient_quota|spend_limit_reached|API usage limits|credit balance is too low")
_DAILY_QUOTA = re.compile(r'"quotaId":"[^"]*PerDay')
# With 429, these words may also mean a limit for one minute, so they count only with other statuses.
_OVER_QUOTA = re.compile(
    "exceeded your (current )?quota|quota.(exceeded|exhausted)|insufficient.(balance|credit|funds)",
    re.IGNORECASE,
)
_RETRY_DELAY = re.compile(r'"retryDelay":"([\d.]+)s"')
_SIGNATURE = re.compile(
    "signature|bound to a different conversation|encrypted.content|`(?:redacted_)?thinking`"
    "|type 'reasoning'|'rs_",
    re.IGNORECASE,
)
_BAD_KEY = re.compile("API_KEY_INVALID|API key not valid|valid API key|Incorrect API key|API key expired")
_UNKNOWN_MODEL = re.compile(
    "model_not_found|model_decommissioned|invalid_model|unknown_model|DeploymentNotFound"
    "|is not a valid model|(invalid|unknown) model(?! output)|model not (exist|found)"
    "|model identifier is invalid|unexpected model name|on-demand throughput isn"
    "|model_not_(available|supported)|supported API model names"
    r"|\bmodel:? \S+ (does not exist|(is |was )?not found|has been decommissioned)",
    re.IGNORECASE,
)
_BAD_GENERATION = re.compile("tool_use_failed|output_parse_failed")
_MISCONFIGURED = {401, 402, 404, 405, 407}
# An error inside a stream has no status. These are the ones that it would have had; the rest are 500.
_STATUS_OF = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "context_length_exceeded": 400,
    "invalid_encrypted_content": 400,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "model_not_found": 404,
    "request_too_large": 413,
    "server_error": 500,
    "overloaded_error": 529,
    "validationException": 400,
}
# Every host has codes of its own for being busy, made of much the same words.
_STATUS_BY_WORD = {
    re.compile("rate.?limit|throttl|too.?many.?requests|resource.?exhausted", re.IGNORECASE): 429,
    re.compile("overload|unavailable", re.IGNORECASE): 503,
    re.compile("timeout|deadline", re.IGNORECASE): 504,
}


def from_response(status: int, headers: Mapping[str, str], body: bytes) -> Failure:
    error = _read(body)
    text = encode(error).decode()
    meant = _meant(status, text)
    cause = _cause(meant, text)
    match headers.get("x-should-retry"), cause:
        case "true", "down" | "denied" | "rejected":
            cause = "transient"
        case "false", "transient":
            cause = "denied" if status == 500 else "down"
    return Failure(cause, f"HTTP {status}: {_message(error) or text}", _wait(headers, text), meant)


def from_stream(event: object) -> Failure:
    """Read an error that came inside a stream, after HTTP 200."""
    error = _unwrap(event)
    text = encode(error).decode()
    code = str(error.get("code"))
    if re.fullmatch("[45][0-9][0-9]", code):
        status = int(code)
    else:
        usual = 400 if _OVERFLOW.search(text) else 500
        status = _status_of(code) or _status_of(str(error.get("type"))) or usual
    status = _meant(status, text)
    return Failure(
        _cause(status, text), f"error in the stream: {_message(error) or text}", _wait({}, text), status
    )


def _status_of(code: str) -> int | None:
    busy = (status for words, status in _STATUS_BY_WORD.items() if words.search(code))
    return _STATUS_OF.get(code) or next(busy, None)


def _read(body: bytes) -> dict[str, Any]:
    if not nested_deeper(body, _ERROR_DEPTH):
        with suppress(Invalid):
            return _unwrap(decode(body, object))
    return {"message": body.decode(errors="replace")}


def _unwrap(body: object) -> dict[str, Any]:
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict) and body.get("error"):
        body = body["error"]
    return body if isinstance(body, dict) else {"message": str(body)}


def _message(error: dict[str, Any]) -> str:
    """Return the error's message. OpenRouter's own is vague, so add the host's from `metadata.raw`."""
    words = [error.get("message")]
    if isinstance(metadata := error.get("metadata"), dict) and (raw := metadata.get("raw")):
        if isinstance(raw, str):
            raw = _read(raw.encode())
        words.append(_unwrap(raw).get("message") or raw)
    return ": ".join(str(each) for each in words if each)


def _meant(status: int, text: str) -> int:
    """Return `OUT_OF_QUOTA` if the text says that a quota is spent, and otherwise the status unchanged."""
    over = status not in (413, 429) and _OVER_QUOTA.search(text)
    return OUT_OF_QUOTA if over or _SPENT.search(text) or _DAILY_QUOTA.search(text) else status


def _cause(status: int, text: str) -> Cause:
    if status < 400 or status in _MISCONFIGURED:
        return "down"
    if status == 403:
        return "denied"
    # Check the status before the wording, because errors about rate limits also advise a shorter prompt.
    if status in (408, 409, 429, 498):  # Groq sends 498 when it is out of capacity.
        return "transient"
    if _BAD_GENERATION.search(text):
        return "garbled"
    # A 413 may also mean that the prompt exceeds the limit of tokens a minute, which no wait will fix.
    if status == 413 or _OVERFLOW.search(text):
        return "overflow"
    if status >= 500:
        return "transient"
    if _BAD_KEY.search(text) or _UNKNOWN_MODEL.search(text):
        return "down"
    return "signature" if _SIGNATURE.search(text) else "rejected"


def _wait(headers: Mapping[str, str], text: str) -> float | None:
    after = headers.get("retry-after", "")
    in_body = _RETRY_DELAY.search(text)
    for number, unit in ((headers.get("retry-after-ms"), 0.001), (after, 1), (in_body and in_body[1], 1)):
        with suppress(ValueError):
            if number and isfinite(seconds := float(number) * unit) and seconds >= 0:
                return seconds
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(after)
        return max(0, (date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
    return None
