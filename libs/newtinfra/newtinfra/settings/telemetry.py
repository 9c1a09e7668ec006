"""These are the settings under `[log]`, `[health]`, `[metrics]` and `[tracing]`."""

from typing import Annotated, Literal

from msgspec import Meta

from newtinfra.settings.base import Table, Url


class Log(Table, frozen=True, kw_only=True):
    format: Literal["text", "json"] = "text"
    level: Literal["debug", "info", "warning", "error"] = "info"


class Health(Table, frozen=True, kw_only=True):
    listen: str | None = None


class Metrics(Table, frozen=True, kw_only=True):
    listen: str | None = None


class Tracing(Table, frozen=True, kw_only=True):
    endpoint: Url | None = None
    sample: Annotated[float, Meta(ge=0, le=1)] = 1
    content: bool = False
