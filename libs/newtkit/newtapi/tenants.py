"""These types describe the businesses that one agent serves, and what each may spend."""

from datetime import date
from typing import Annotated, Literal

from msgspec import Meta

from newtapi.base import Value

Period = Literal["day", "month"]  # Days and months are in UTC.


class Budget(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A budget caps the spending in each period, in either `usd` or `tokens`."""

    usd: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    tokens: Annotated[int, Meta(ge=0, le=10**15)] | None = None
    per: Period


class TenantSettings(Value, frozen=True, forbid_unknown_fields=True):
    """These are one tenant's settings. A budget that is left out takes the agent's default."""

    budget: Budget | None = None  # This applies to all of the tenant's sessions together.
    session_budget: Budget | None = None  # This applies to each of its sessions.
    weight: Annotated[float, Meta(ge=0.001, le=1000)] = 1


class Tenant(Value, frozen=True):
    tenant: str
    budget: Budget | None
    session_budget: Budget | None
    weight: float


class TenantList(Value, frozen=True):
    tenants: list[Tenant]
    next: str | None


class BudgetAlert(Value, frozen=True):
    """newt posts this to the agent's `budget_webhook`."""

    agent: str
    tenant: str | None
    percent: int  # This is 80, or 100 once the budget has stopped a turn.
    budget: Budget
    spent: float  # The unit is that of the budget.
    since: date  # This is the first day of the period.
