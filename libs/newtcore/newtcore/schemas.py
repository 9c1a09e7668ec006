"""This module checks values against JSON Schemas that an application or a model wrote.

No `$ref` is fetched from the network, and patterns run on RE2. Each check's work is limited, because a few
nested `$ref`s can make it take years. Import this module only where it is used: jsonschema is slow to load.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime, time
from functools import partial
from itertools import count, islice
from time import thread_time
from typing import Any
from uuid import UUID

import msgspec
import re2
from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from newtcore.builtins.base import Compute
from newtcore.codec import JsonObject, encode, excerpt, nested_deeper, restore
from newtcore.errors import Invalid

MAX_SCHEMA_BYTES = 32_768
MAX_DEPTH = 32
_PROBLEMS_SHOWN = 5
# A check within these two limits takes a few milliseconds. A larger one goes to a thread.
_QUICK_BYTES = 4000
_QUICK_KEYWORDS = 200
_SLOWEST_SECONDS = 2
# jsonschema matches `patternProperties` with Python's own engine, which can take hours.
_UNSUPPORTED = ("patternProperties", "$dynamicRef")

_QUIET = re2.Options()
_QUIET.log_errors = False
_NO_DOCUMENTS: Registry[Any] = Registry()  # The default registry would fetch a `$ref` from the network.
_sorted_json = msgspec.json.Encoder(order="sorted").encode

_Keyword = Callable[[Any, Any, Any, Any], Iterator[ValidationError] | None]


class TooCostly(Invalid):
    """The check took too long, and was given up."""


def check_schema(schema: JsonObject, name: str) -> None:
    """Raise `Invalid` unless the schema is small and safe enough to check values against."""
    written = encode(schema)
    if len(written) > MAX_SCHEMA_BYTES or nested_deeper(written, MAX_DEPTH):
        raise Invalid(f"{name} may have at most {MAX_SCHEMA_BYTES} bytes and {MAX_DEPTH} levels")
    check_keywords(schema, name)


def check_keywords(schema: JsonObject, name: str) -> None:
    """Raise `Invalid` if the schema is malformed, or uses something that cannot be checked safely."""
    try:
        Draft202012Validator.check_schema(schema, format_checker=FormatChecker(()))
    except SchemaError as error:
        raise Invalid(f"{name} is not a JSON Schema of draft 2020-12: {_worded(error)}") from None
    schema = _plain(schema)
    parts = {id(part): part for part in _parts(schema)}
    resolver = _NO_DOCUMENTS.resolver_with_root(DRAFT202012.create_resource(schema))
    for part in parts.values():
        if keyword := next((each for each in _UNSUPPORTED if each in part), None):
            raise Invalid(f"{name} must not use `{keyword}`")
        try:
            re2.compile(part.get("pattern", ""), _QUIET)
        except re2.error:
            raise Invalid(f"{name} has a `pattern` that RE2 cannot match, such as a look-ahead") from None
        try:
            target = resolver.lookup(part["$ref"]).contents if "$ref" in part else part
        except (Unresolvable, ValueError, TypeError):
            target = None
        if id(target) not in parts and not isinstance(target, bool):
            raise Invalid(f"each `$ref` in {name} must name a schema within it, such as `#/$defs/item`")


async def find_problems(value: Any, schema: JsonObject, compute: Compute) -> list[str]:
    """Return the value's `problems`. A slow check moves to a thread, so that other sessions keep running."""
    if len(encode((value, schema))) <= _QUICK_BYTES:
        keywords = count()
        with suppress(TooCostly):
            return await compute(partial(problems, value, schema, lambda: next(keywords) < _QUICK_KEYWORDS))

    def patiently() -> list[str]:
        deadline = thread_time() + _SLOWEST_SECONDS
        return problems(value, schema, lambda: thread_time() < deadline)

    return await compute(patiently, in_thread=True)


def problems(value: Any, schema: JsonObject, may_go_on: Callable[[], bool]) -> list[str]:
    """Describe the first few ways in which the value breaks the schema, in words for the model."""
    found = islice(errors(value, schema, may_go_on, _FORMATS), _PROBLEMS_SHOWN)
    return [_worded(best_match([error])) for error in found]


def errors(
    value: Any, schema: JsonObject, may_go_on: Callable[[], bool], formats: FormatChecker
) -> Iterator[ValidationError]:
    """Yield each way in which the value breaks a schema that has passed `check_keywords`.

    `may_go_on` is asked before each keyword. Raises `TooCostly` once it says no.
    """

    def counted(keyword: _Keyword, *arguments: Any) -> Iterator[ValidationError] | None:
        if not may_go_on():
            raise TooCostly("checking it against the schema takes too long")
        return keyword(*arguments)

    keywords = {name: partial(counted, keyword) for name, keyword in _KEYWORDS.items()}
    kind = validators.extend(Draft202012Validator, keywords)  # type: ignore[no-untyped-call]
    validator = kind(_plain(schema), registry=_NO_DOCUMENTS, format_checker=formats)
    try:
        yield from validator.iter_errors(value)
    except RecursionError:
        raise Invalid("the schema refers to itself without end") from None
    except ArithmeticError:
        raise Invalid("it holds a number that is too large to check") from None


def _worded(error: ValidationError | SchemaError) -> str:
    # The message starts by quoting the value, which may be long.
    quoted = repr(error.instance)
    message = error.message.replace(quoted, "the value", 1) if len(quoted) > 80 else error.message
    return excerpt(f"{error.json_path}: {message}", 500)


def _parts(schema: Any) -> Iterator[JsonObject]:
    if isinstance(schema, dict):
        yield schema
        for inner in DRAFT202012.subresources_of(schema):
            yield from _parts(inner)


def _plain(schema: JsonObject) -> JsonObject:
    """Copy the schema without `$schema` and `$id`, which can make jsonschema bypass our safe validator."""
    copy: JsonObject = restore(encode(schema), dict)
    for part in _parts(copy):
        part.pop("$schema", None)
        part.pop("$id", None)
    return copy


def _pattern(validator: object, pattern: str, value: object, schema: object) -> Iterator[ValidationError]:
    if isinstance(value, str) and not re2.search(pattern, value, _QUIET):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _unique(validator: object, unique: bool, value: object, schema: object) -> Iterator[ValidationError]:
    """Check `uniqueItems` in linear time. jsonschema's own check compares every two objects of a list."""
    if unique and isinstance(value, list) and len(set(map(_sorted_json, value))) < len(value):
        yield ValidationError(f"{value!r} has an item twice")


def _parses(kind: type, value: object) -> bool:
    return not isinstance(value, str) or msgspec.convert(value, kind) is not None


_KEYWORDS: dict[str, _Keyword] = {
    **Draft202012Validator.VALIDATORS,
    "pattern": _pattern,
    "uniqueItems": _unique,
}
_FORMATS = FormatChecker(["email"])
for _format, _kind in {"date": date, "date-time": datetime, "time": time, "uuid": UUID}.items():
    _FORMATS.checks(_format, msgspec.ValidationError)(partial(_parses, _kind))
