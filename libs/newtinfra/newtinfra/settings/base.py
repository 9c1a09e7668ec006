"""The tables of `server.toml` are built from these types and helpers."""

import os
import re
from typing import Annotated

import msgspec
from msgspec import Meta

Url = Annotated[str, Meta(pattern=r"^https?://[^\s/]\S*$")]
Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0, le=86_400 * 365)]


class SettingsError(Exception):
    """newt cannot start as configured. The message names the key, and never holds a secret."""


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


def secret(variable: str, key: str) -> str:
    """Return the value of the environment variable that the setting `key` names, or raise `SettingsError`."""
    value = os.environ.get(variable, "").strip()
    if value:
        return value
    if re.fullmatch(r"[A-Z_][A-Z0-9_]*", variable):
        raise SettingsError(f"{key}: the environment variable {variable} is not set")
    # The name is not shown, because it may be the secret itself, pasted in the wrong place.
    raise SettingsError(f"{key}: names no environment variable that is set. Give its name, not its value")


def split_address(address: str, key: str) -> tuple[str, int]:
    """Return the host and port of `HOST:PORT` or `[IPV6]:PORT`."""
    parts = re.fullmatch(r"(?:\[([^\s\]]+)\]|([\w.-]+)):([0-9]{1,5})", address)
    if not parts or int(parts[3]) > 65535:
        raise SettingsError(f"{key}: expected HOST:PORT, such as 127.0.0.1:7878 or [::1]:7878")
    return parts[1] or parts[2], int(parts[3])
