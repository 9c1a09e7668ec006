"""These functions check the model, time zone and tools that an application's `/turn` has chosen."""

import logging
from collections.abc import Container
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from newtapi.context import TurnContext
from newtcore.errors import Invalid
from newtcore.prompt.prefix import Prefix

log = logging.getLogger(__name__)


def check_choices(context: TurnContext, models: Container[str]) -> None:
    if context.model is not None and context.model not in models:
        raise Invalid(f"the turn's model {context.model[:100]!r} is not in [models]")
    if context.timezone is not None:
        try:
            ZoneInfo(context.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise Invalid(
                f"the turn's timezone {context.timezone!r} is not an IANA name, such as 'Europe/Lisbon'"
            ) from None


def known_tools(context: TurnContext, prefix: Prefix) -> tuple[str, ...] | None:
    """Return those of the chosen tools that exist. A missing tool is only logged, so the turn still runs."""
    if context.tools is None:
        return None
    named = set(context.tools)
    if unknown := named - prefix.tools.keys() - prefix.builtin_names:
        _warn_once(prefix.agent, ", ".join(sorted(unknown))[:200])
    return tuple(name for name in prefix.tools if name in named)


@lru_cache(256)
def _warn_once(agent: str, names: str) -> None:
    log.warning("/turn of `%s` names tools that no server offers: %r", agent, names)
