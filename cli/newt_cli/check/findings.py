"""Each check reports findings, which say what it saw and how to fix it."""

import re
from collections.abc import Mapping
from typing import Literal

import msgspec

from newtcore.errors import NewtError
from newtinfra.settings import SettingsError

EXPECTED = (NewtError, SettingsError)

# The services' errors carry no code, so a probe tells their causes apart by these patterns.
UNREACHED = r"connect|refused the connection|reach|resolve"
SILENT = r"no answer within"
DENIED = r"\b40[13]\b"
MISSING = r"\b(?:40[45]|30[12378])\b"
_UNSET = {r"environment variable": "Set it in the environment, or in a .env file beside the configuration."}


class Finding(msgspec.Struct):
    status: Literal["ok", "note", "failed"]
    subject: str
    detail: str
    fix: str | None = None


def failure(subject: str, error: Exception, fixes: Mapping[str, str] = {}) -> Finding:
    """Report an error, with the fix of the first pattern in `fixes` that it matches."""
    candidates = {**_UNSET, **fixes}.items()
    fix = next((fix for cause, fix in candidates if re.search(cause, str(error), re.IGNORECASE)), None)
    return Finding("failed", subject, str(error), fix)
