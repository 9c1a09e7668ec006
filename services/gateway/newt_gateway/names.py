"""Check the names that applications choose: session keys, tenants and event ids."""

from typing import NamedTuple

from newtapi.requests import MAX_NAME_BYTES
from newtcore.codec import clean
from newtcore.errors import Invalid
from newtcore.session.events import CHILD_PREFIX
from newtcore.session.questions import ANSWER_PREFIX, EXPIRY_PREFIX
from newtcore.session.timers import ID_PREFIX as TIMER_PREFIX

# A message that is recorded without a turn leaves an event with this prefix, so that a repeat is noticed.
MESSAGE_PREFIX = "newt/history/"
# Ids that a session token posts get this prefix, so a browser can neither take nor probe the app's ids.
BROWSER_PREFIX = "newt/browser/"
RESERVED_PREFIXES = (ANSWER_PREFIX, EXPIRY_PREFIX, MESSAGE_PREFIX, BROWSER_PREFIX, TIMER_PREFIX, CHILD_PREFIX)


class SessionName(NamedTuple):
    agent: str
    key: str


def session_name(agent: str, key: str, what: str = "the session key") -> SessionName:
    _check_segment(key, what)
    return SessionName(agent, key)


def check_tenant(name: str | None) -> None:
    if name is not None:
        _check_segment(name, "`tenant`")


def _check_segment(name: str, what: str) -> None:
    check_name(name, what)
    if "/" in name:
        raise Invalid(f"{what} must not contain `/`")


def check_name(name: str, what: str) -> None:
    check_storable(name, what)
    if not 1 <= len(name.encode()) <= MAX_NAME_BYTES:
        raise Invalid(f"{what} must be 1 to {MAX_NAME_BYTES} bytes long")


def check_storable(name: str, what: str) -> None:
    """Refuse a name that Postgres cannot store. Repairing it could make two different names the same."""
    if clean(name) != name:
        raise Invalid(f"{what} must be valid UTF-8, without NUL or a lone surrogate")
