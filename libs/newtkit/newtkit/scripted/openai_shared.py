"""OpenAI's two protocols share these parts of a request."""

from typing import Annotated, Literal

from msgspec import Meta

from newtkit.scripted.rules import Rules, Strict, require

CacheKey = Annotated[str, Meta(max_length=64)]
LIFETIMES = {"30m": 1800, "12h": 43200}
IGNORED = frozenset(
    {
        "metadata",
        "parallel_tool_calls",
        "prompt_cache_retention",
        "safety_identifier",
        "service_tier",
        "store",
        "temperature",
        "tool_choice",
        "top_p",
        "user",
    }
)


class Marker(Strict):
    mode: Literal["explicit"]
    ttl: Literal["30m", "12h"] | None = None


class CacheOptions(Strict):
    mode: Literal["implicit", "explicit"] = "implicit"
    ttl: Literal["30m", "12h"] = "30m"
    comparison_response_id: str | None = None


def check_cache_control(control: Marker | CacheOptions | None, rules: Rules) -> None:
    if control is not None:
        name = "prompt_cache_breakpoint" if isinstance(control, Marker) else "prompt_cache_options"
        require(rules.markers, f"{name} is not supported on this model.", "unsupported_parameter")
