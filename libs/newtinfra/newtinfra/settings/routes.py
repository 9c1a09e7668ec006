"""`[routes.NAME]` and `[models.ALIAS]`."""

from typing import Annotated, Literal

from msgspec import Meta

from newtinfra.settings.base import Count, Table, Url


class Route(Table, frozen=True, kw_only=True):
    protocol: Literal["anthropic-messages", "openai-responses", "openai-chat"]
    model: str
    base_url: Url
    key_env: str | None = None
    max_concurrent: Count = 64


class Model(Table, frozen=True, kw_only=True):
    chain: Annotated[tuple[str, ...], Meta(min_length=1)]
