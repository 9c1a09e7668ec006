"""Choose the model that answers in the demo, and the API key that it is sent."""

import os
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from typer import BadParameter

from newtinfra.settings.hosts import with_habits
from newtinfra.settings.routes import Route

Protocol = Literal["anthropic-messages", "openai-responses", "openai-chat", "gemini"]


class _Vendor(NamedTuple):
    prefix: str  # The names of the vendor's environment variables start with this.
    url: str
    model: str
    # The vendor's own host is asked in the first protocol, and a host that imitates it in the last.
    protocols: tuple[Protocol, ...]

    @property
    def key_env(self) -> str | None:
        variable = f"{self.prefix}_API_KEY"
        return variable if os.environ.get(variable, "").strip() else None


_VENDORS = (
    _Vendor("ANTHROPIC", "https://api.anthropic.com", "claude-sonnet-5-5", ("anthropic-messages",)),
    _Vendor("OPENAI", "https://api.openai.com/v1", "gpt-5.6-terra", ("openai-responses", "openai-chat")),
)


def choose_model(
    base_url: str | None, model: str | None, protocol: Protocol | None, key_env: str | None
) -> Route | None:
    """Choose the route to the demo's model, or return None to use the scripted model."""
    if key_env and not base_url:
        raise BadParameter("it needs --base-url, to say where the key goes", param_hint="--key-env")
    if key_env and not os.environ.get(key_env, "").strip():
        # The error does not quote the name, in case the key itself was given by mistake.
        raise BadParameter("the variable that it names is not set", param_hint="--key-env")
    if base_url:
        return _route_to(base_url, model, protocol, key_env)
    for vendor in _VENDORS:
        if vendor.key_env and protocol in (None, *vendor.protocols):
            # The vendor's SDKs send the key to this URL, so the key may be meant for that host alone.
            url = os.environ.get(f"{vendor.prefix}_BASE_URL", "").strip() or vendor.url
            usual = vendor.protocols[0] if _origin(url) == _origin(vendor.url) else vendor.protocols[-1]
            return _route_to(url, model or vendor.model, protocol or usual, vendor.key_env)
    if model or protocol:
        raise BadParameter(
            "a real model needs --base-url, or its vendor's key: ANTHROPIC_API_KEY, OPENAI_API_KEY"
        )
    return None


def _route_to(url: str, model: str | None, protocol: Protocol | None, key_env: str | None) -> Route:
    if vendor := next((each for each in _VENDORS if _origin(each.url) == _origin(url)), None):
        model, protocol = model or vendor.model, protocol or vendor.protocols[0]
        key_env = key_env or vendor.key_env
    if not model:
        raise BadParameter("it needs --model, the host's name for the model", param_hint="--base-url")
    table = {"protocol": protocol, "model": model, "base_url": url, "key_env": key_env}
    return Route(**with_habits({name: value for name, value in table.items() if value}))


def _origin(url: str) -> tuple[str, str, int]:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.username is None:
            return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        pass
    raise BadParameter("the model's URL must look like http://127.0.0.1:11434/v1, with no user or password")
