"""What every table of `server.toml` is made of."""

import os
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
    """The value of the variable that `key` names. Each service reads only the secrets it needs."""
    value = os.environ.get(variable, "").strip()
    if not value:
        raise SettingsError(f"{key}: the environment variable {variable} is not set")
    return value
