"""newt logs to standard error, as text or as JSON.

A log outlives a deleted session, so it must hold no session's text. An error's message may quote a person,
and a library's line may quote anything. This module strips both, so that no call site has to remember to.

Only a record's first line starts at the left margin, so no logged value can pass for another record.
"""

import json
import linecache
import logging
import os
import re
import sys
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from newtcore.errors import NewtError
from newtinfra.settings import SettingsError
from newtinfra.telemetry.scope import current_scope

log = logging.getLogger(__name__)

_OURS = ("newt_cli", "newt_gateway", "newt_provider_client", "newt_runner", "newt_toolhost", "newtinfra")
_WITHHELD = "[...]"
# These msgspec errors name only types and fields, so they are safe to log. Its other errors quote values.
_ABOUT_TYPES = re.compile(r"Expected `|Object missing required field `")


def printable(text: str) -> str:
    """Return `text` with line breaks, terminal escapes and other invisible characters spelled out."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def own_words(error: BaseException) -> str:
    """Return the part of an error's message that is known to quote no session's text."""
    match error:
        case NewtError():
            return error.unquoted
        case SettingsError() | ImportError() | NameError():
            return str(error)
        case msgspec.ValidationError() if _ABOUT_TYPES.match(str(error)):
            return str(error)
        case OSError(errno=int(number)):
            return os.strerror(number)
    return type(error).__name__


def _message(record: logging.LogRecord) -> str:
    given = record.args if isinstance(record.args, tuple) else ()
    template = str(record.msg)
    if record.name.partition(".")[0] in _OURS:
        shown = tuple(own_words(each) if isinstance(each, BaseException) else each for each in given)
        return template % shown if shown else template
    # From a library's log line, we keep only numbers and the words that appear in its source code.
    source = "".join(linecache.getlines(record.pathname))
    place = f"({record.filename}:{record.lineno})"
    if template.strip() in source:
        with suppress(TypeError, ValueError):
            template %= tuple(each if isinstance(each, int | float) else _WITHHELD for each in given)
        return f"{template.strip()} {place}"
    known = ""
    for word in re.finditer(r"\S+", template):
        if template[: word.end()] not in source:
            break
        known = template[: word.end()]
    return f"{known} {_WITHHELD} {place}".lstrip()


def _traceback(error: BaseException, seen: set[int]) -> Iterator[str]:
    if id(error) in seen:
        return
    seen.add(id(error))
    if cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        yield from _traceback(cause, seen)
    yield "Traceback (most recent call last):"
    yield from "".join(traceback.format_tb(error.__traceback__)).splitlines()
    name, words = type(error).__name__, own_words(error)
    yield name if words == name else f"{name}: {words}"
    for inner in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
        yield from _traceback(inner, seen)


class Formatter(logging.Formatter):
    def __init__(self, as_json: bool = False) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment = f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(record.created))}.{int(record.msecs):03}Z"
        scope = current_scope()
        about = {"agent": scope.agent, "session": scope.session, "turn": scope.turn} if scope else {}
        error = record.exc_info[1] if record.exc_info else None
        below = list(_traceback(error, set())) if error else []
        if not self._as_json:
            fields = "".join(f" {name}={value!r}" for name, value in about.items())
            first = f"{moment} {record.levelname} {record.name}: {_message(record)}{fields}"
            return "\n    ".join(map(printable, [first, *below]))
        line = {"time": moment, "level": record.levelname, "logger": record.name, "message": _message(record)}
        if scope:
            line |= about | {"trace_id": f"{scope.trace:032x}"}
        if below:
            line["traceback"] = "\n".join(below)
        return json.dumps(line)


class _Handler(logging.StreamHandler):  # type: ignore[type-arg]
    def handleError(self, record: logging.LogRecord) -> None:
        """Replace the standard method, which would print the record's arguments."""
        with suppress(OSError, ValueError):
            print(f"cannot log the line at {record.pathname}:{record.lineno}", file=sys.stderr)


def configure_logging(level: int = logging.INFO, as_json: bool = False) -> None:
    """Set up logging. `level` applies to newt's own loggers, and libraries log from WARNING up."""
    handler = _Handler()
    handler.setFormatter(Formatter(as_json))
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    for name in _OURS:
        logging.getLogger(name).setLevel(level)
    # Python's own reports of warnings and crashes would quote error messages, and would not be JSON.
    warnings.showwarning = lambda message, category, filename, lineno, file=None, line=None: log.warning(
        "%s at %s:%d", category.__name__, filename, lineno
    )
    sys.excepthook = lambda kind, error, trace: log.critical("newt has crashed", exc_info=error)
