"""These types say what an attempt at a model call costs, and whether a budget has room for it."""

from typing import Literal

from newtapi.records import Usage
from newtapi.tenants import Budget
from newtcore.codec import Value

# The `budget_webhook` is told when a tenant has spent these shares of its cap.
ALERT_PERCENTS = (80, 100)


class Charge(Value, frozen=True):
    """A charge is what one attempt has cost, or the most that it could cost."""

    route: str
    model: str
    usage: Usage
    usd: float | None  # It is None if the route has no price.
    reservation: int | None = None  # Reservations are numbered within a lease.


class Refusal(Value, frozen=True):
    """A budget has no room for an attempt, and waiting for other calls to end would not make room."""

    reason: Literal["spent", "too_large", "unpriced"]
    of_session: bool  # If it is false, the tenant's budget refused, and not the session's.
    budget: Budget
    spent: float
    seconds_left: float  # The budget's period ends in this many seconds.


class Defaults(Value, frozen=True):
    """These budgets come from the paying agent's settings. A tenant's own budgets override them."""

    budget: Budget | None = None
    session_budget: Budget | None = None
    alerts: bool = False  # It is true if the agent has a `budget_webhook`.


# `busy` means that the attempt may fit once other calls have ended.
Reserved = Literal["reserved", "busy"] | Refusal
