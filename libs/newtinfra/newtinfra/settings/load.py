"""This module reads `server.toml`. An error names the full key, but never a value, which may be secret."""

import os
import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect
from msgspec.structs import replace

from newtinfra.settings.base import SettingsError, Url
from newtinfra.settings.checks import check, check_url, suggestion
from newtinfra.settings.hosts import with_habits
from newtinfra.settings.tables import Settings

_OVERRIDES = "NEWT_CONFIG_OVERRIDES"
_TRACING_ENDPOINT = "NEWT_TRACING_ENDPOINT"

# msgspec's errors name Python's and JSON's types, and these are TOML's words for them.
_TOML_WORDS = {
    " | null": "",
    "Expected": "expected",
    "`str` matching regex '^https?://[^\\\\s/]\\\\S*$'": "an http:// or https:// URL",
    "`str`": "a string",
    "`int`": "a whole number",
    "`float`": "a number",
    "`bool`": "true or false",
    "`array`": "a list",
    "`object`": "a table",
}


def config_file(path: str | Path | None) -> Path:
    """Return `path`, else the file that NEWT_CONFIG names, else `server.toml`."""
    return Path(path or os.environ.get("NEWT_CONFIG") or "server.toml")


def load_settings(path: str | Path | None = None) -> Settings:
    file = config_file(path)
    try:
        settings = parse_settings(file.read_text(encoding="utf-8"), os.environ.get(_OVERRIDES, ""))
    except OSError as error:
        raise SettingsError(
            f"cannot read {file}: {error.strerror}. Name the configuration with --config or NEWT_CONFIG"
        ) from None
    except UnicodeDecodeError:
        raise SettingsError(f"{file}: not UTF-8 text. Save it as UTF-8") from None
    except SettingsError as error:
        raise SettingsError(f"{file}: {error}") from None
    if endpoint := os.environ.get(_TRACING_ENDPOINT, "").strip():
        check_url(_convert(endpoint, Url, _TRACING_ENDPOINT), _TRACING_ENDPOINT)
        settings = replace(settings, tracing=replace(settings.tracing, endpoint=endpoint))
    if not settings.database.embedded:
        return settings
    # The path is relative to the file, so that a start from another folder does not begin an empty database.
    folder = file.absolute().parent / os.path.expanduser(settings.database.embedded)  # noqa: PTH111
    return replace(settings, database=replace(settings.database, embedded=str(folder)))


def parse_settings(text: str, overrides: str = "") -> Settings:
    """Parse and check the settings. Each key in the TOML of `overrides` replaces the same key in `text`."""
    document, over = _parse(text, "not valid TOML"), _parse(overrides, f"{_OVERRIDES} is not valid TOML")
    match document, over:
        case {"database": dict(database)}, {"database": {"url_env": _}}:
            database.pop("embedded", None)  # The two exclude each other, and TOML cannot unset a key.
    tables = _merged(document, over)
    match tables:
        case {"routes": dict(routes)}:
            routes |= {name: with_habits(route) for name, route in routes.items() if isinstance(route, dict)}
    settings: Settings = _table(tables, Settings, "")
    check(settings)
    return settings


def _merged(under: object, over: object) -> object:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}


def _parse(text: str, complaint: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.removeprefix("\N{BYTE ORDER MARK}"))
    except tomllib.TOMLDecodeError as error:
        # Text that is pasted from a web page or a chat may hold these look-alike spaces and quotes.
        pasted = re.search("[\u00a0\u200b\u2018\u2019\u201c\u201d]", text)
        hint = f". The file has a {unicodedata.name(pasted[0]).lower()}: retype it" if pasted else ""
        raise SettingsError(f"{complaint}: {error}{hint}") from None


def _table(value: object, kind: type[msgspec.Struct], key: str) -> Any:
    """Check a table key by key, because msgspec's own errors leave out the name in `[routes.NAME]`."""
    table = _convert(value, dict[str, Any], key)
    fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
    prefix = f"{key}." if key else ""
    for name in table:
        if name not in fields:
            raise SettingsError(f"{prefix}{name}: unknown key{suggestion(name, fields)}")
    for name, field in fields.items():
        if name in table:
            _value(table[name], field.type, prefix + name)
        elif field.required:
            raise SettingsError(f"{prefix}{name}: missing")
    return _convert(table, kind, key)


def _value(value: object, annotation: Any, key: str) -> None:
    kind = inspect.type_info(annotation)
    if isinstance(kind, inspect.UnionType) and kind.includes_none and len(kind.types) == 2:
        kind = next(each for each in kind.types if not isinstance(each, inspect.NoneType))
    match kind:
        case inspect.StructType(cls=table):
            _table(value, table, key)
        case inspect.DictType(value_type=inspect.StructType(cls=table)):
            for name, entry in _convert(value, dict[str, Any], key).items():
                if not isinstance(entry, dict):
                    raise SettingsError(f"{key}.{name}: expected a table. Settings go under [{key}.NAME]")
                _table(entry, table, f"{key}.{name}")
        case inspect.LiteralType(values=choices) if value not in choices:
            raise SettingsError(f"{key}: expected one of {', '.join(map(repr, choices))}")
        case inspect.StrType() if value == "":
            raise SettingsError(f"{key}: is empty. Give it a value")
        case _:
            _convert(value, annotation, key)


def _convert(value: object, annotation: Any, key: str) -> Any:
    try:
        return msgspec.convert(value, annotation)
    except msgspec.ValidationError as error:
        reason, _, where = str(error).partition(" - at `$")
        for theirs, ours in _TOML_WORDS.items():
            reason = reason.replace(theirs, ours)
        raise SettingsError(f"{key}{where.rstrip('`')}: {reason}") from None
