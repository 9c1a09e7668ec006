"""These are the settings under `[routes.NAME]` and `[models.ALIAS]`."""

from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import fields

from newtapi.records import Usage
from newtinfra.settings.base import Count, Seconds, Table, Url
from newtinfra.settings.hosts import CHAT, GEMINI, HOSTS, MESSAGES, RESPONSES, TRANSCRIPTION

HeaderName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]+\Z")]
HeaderValue = Annotated[str, Meta(pattern=r"^[ -~]*\Z")]
MediaKind = Literal["image", "pdf", "mp3", "wav", "ogg", "m4a", "webm", "flac"]
MEDIA_KINDS: dict[str, MediaKind] = {
    "image/jpeg": "image",
    "image/png": "image",
    "application/pdf": "pdf",
    "audio/mpeg": "mp3",
    "audio/wav": "wav",
    "audio/ogg": "ogg",
    "audio/mp4": "m4a",
    "audio/webm": "webm",
    "audio/flac": "flac",
}

# These protocols can carry only these kinds of media.
_WRITABLE = {MESSAGES: ("image", "pdf"), RESPONSES: ("image", "pdf"), CHAT: ("image", "pdf", "mp3", "wav")}
_ONLY_FOR = {
    "pdf_part": (CHAT,),
    "thinking": (MESSAGES, GEMINI),
    "effort_updates": (RESPONSES,),
    "encrypted_reasoning": (RESPONSES,),
    "cache_markers": (MESSAGES, RESPONSES, CHAT),
    "cache_key": (RESPONSES, CHAT),
    "max_tokens_field": (CHAT,),
    "stream_usage": (CHAT,),
    "alternate_roles": (CHAT,),
    "short_call_ids": (CHAT,),
    "echo_reasoning": (CHAT,),
    "blank_reasoning": (CHAT,),
    "thought_signatures": (CHAT,),
}
LEAST_OUTPUT_CAP = 16  # The Responses protocol refuses less.
_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")
_HOUR_WRITE = 2  # Anthropic bills a cache write that lasts an hour at this many times the input's price.
_LIFETIMES = {
    MESSAGES: ("5m", "1h"),
    RESPONSES: ("30m", "12h"),
    CHAT: ("5m", "1h"),
    GEMINI: (),
    TRANSCRIPTION: (),
}
# Other hosts cache for an hour with only some of their models, or not at all.
_HOUR_HOSTS = ("anthropic", "compatible")
_WRITTEN_BY_NEWT = {
    "contents",
    "input",
    "messages",
    "model",
    "stream",
    "system",
    "systemInstruction",
    "tools",
}


Rate = Annotated[float, Meta(ge=0, le=1e9)]


class Price(Table, frozen=True, kw_only=True):
    """A price says what a million tokens cost, in US dollars."""

    input: Rate
    output: Rate
    cached: Rate | None = None  # This and `cache_write` default to the `input` rate.
    cache_write: Rate | None = None

    @property
    def rates(self) -> tuple[float, float, float, float, float]:
        """Return the rates of fresh input, cached input, cache writes, one-hour cache writes, and output."""
        cached, write = (self.input if rate is None else rate for rate in (self.cached, self.cache_write))
        return self.input, cached, write, max(write, _HOUR_WRITE * self.input), self.output

    def of(self, usage: Usage) -> float:
        fresh = max(usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens, 0)
        short_writes = usage.cache_write_tokens - usage.hour_write_tokens
        counts = fresh, usage.cached_tokens, short_writes, usage.hour_write_tokens, usage.output_tokens
        return sum(count * rate for count, rate in zip(counts, self.rates, strict=True)) / 1e6

    def at_most(self, usage: Usage, for_an_hour: bool = False) -> float:
        """Return the cost if all of the input is billed at the dearest of the rates that can apply."""
        fresh, cached, write, hour_write, output = self.rates
        dearest = max(fresh, cached, hour_write if for_an_hour else write)
        return (usage.input_tokens * dearest + usage.output_tokens * output) / 1e6


class Route(Table, frozen=True, kw_only=True):
    """A route is one model at one host. These defaults are for a host that `hosts.py` does not know."""

    protocol: Literal[
        "anthropic-messages", "openai-responses", "openai-chat", "gemini", "openai-transcription"
    ]
    model: str
    base_url: Url
    host: str = "compatible"
    credentials: Literal["key", "aws", "google", "azure"] = "key"
    key_env: str | None = None
    key_header: HeaderName | None = None  # This header carries the bare key, in place of a bearer token.
    headers: dict[HeaderName, HeaderValue] = {}
    extra_body: dict[str, Any] = {}
    max_concurrent: Count = 64
    price: Price | None = None

    connect_seconds: Seconds = 10
    first_byte_seconds: Seconds = 120
    idle_seconds: Seconds = 180
    total_seconds: Seconds = 600
    max_retry_wait_seconds: Annotated[float, Meta(ge=0, le=600)] = 10

    effort: str | None = None  # It is sent with every call, whatever the agent asks for.
    send_effort: bool = True
    effort_updates: bool = False
    encrypted_reasoning: bool = True
    thinking: Literal["adaptive"] | Annotated[int, Meta(ge=1024)] | None = None

    cache_markers: bool | None = None  # None means on, except in openai-chat.
    cache_ttl: str | None = None
    cache_key: Literal["agent", "session", "none"] | None = None  # None means the protocol's default.

    parallel_calls: bool = False  # The model makes several calls in one reply, and so needs no `batch`.
    drop_schema_keywords: tuple[str, ...] = ()
    max_tokens_field: Literal["max_completion_tokens", "max_tokens"] = "max_completion_tokens"
    stream_usage: bool = True
    alternate_roles: bool = False
    short_call_ids: bool = False
    echo_reasoning: Literal["reasoning_content", "reasoning", "none"] = "none"
    blank_reasoning: str = ""
    thought_signatures: bool = False

    media: tuple[MediaKind, ...] = ("image",)
    image_edge: Annotated[int, Meta(ge=64, le=4096)] = 1568
    pdf_part: Literal["file", "document_url"] = "file"

    def takes(self, media_type: str) -> bool:
        return MEDIA_KINDS.get(media_type) in self.media

    def caches_for_an_hour(self, long_cache: bool) -> bool:
        """Return True if a call is cached for an hour. `cache_ttl` overrides the runner's `long_cache`."""
        if self.cache_ttl:
            return self.cache_ttl == "1h"
        return long_cache and self.protocol == MESSAGES and self.host in _HOUR_HOSTS

    def most_output_tokens(self, asked: int) -> int:
        """Return the most tokens that a reply can have. `extra_body` may override the call's own limit."""
        config = self.extra_body.get("generationConfig")
        given = self.extra_body | (config if isinstance(config, dict) else {})
        caps = (cap for name in _CAPS if isinstance(cap := given.get(name), int))
        return max(asked, LEAST_OUTPUT_CAP, *caps)

    def __post_init__(self) -> None:
        if unwritable := set(self.media) - set(_WRITABLE.get(self.protocol, self.media)):
            raise ValueError(f"`media` cannot hold {min(unwritable)} for {self.protocol}")
        if self.host not in HOSTS:
            raise ValueError(f"`host` must be one of {', '.join(HOSTS)}")
        if self.credentials != "key" and self.key_env:
            raise ValueError("set either `key_env` or a cloud's `credentials`, and not both")
        defaults = {field.name: field.default for field in fields(self)}
        for name, protocols in _ONLY_FOR.items():
            if self.protocol not in protocols and getattr(self, name) != defaults[name]:
                raise ValueError(f"`{name}` is only for {' and '.join(protocols)} routes")
        lifetimes = _LIFETIMES[self.protocol]
        if self.cache_ttl is not None and self.cache_ttl not in lifetimes:
            raise ValueError(f"`cache_ttl` must be {' or '.join(lifetimes) or 'unset'} for {self.protocol}")
        if self.protocol == CHAT and self.cache_ttl and not self.cache_markers:
            raise ValueError(f"`cache_ttl` needs `cache_markers` in {CHAT}")
        if taken := _WRITTEN_BY_NEWT & self.extra_body.keys():
            raise ValueError(f"`extra_body` cannot set `{min(taken)}`, which newt writes")


class Model(Table, frozen=True, kw_only=True):
    chain: Annotated[tuple[str, ...], Meta(min_length=1)]


def transcription_alias(route: str) -> str:
    """Return the alias by which a runner asks the provider-client for a transcription route."""
    return f"newt/transcription/{route}"
