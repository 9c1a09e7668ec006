"""These types are the event API's request bodies and queries. Their OpenAPI schemas come from them."""

from datetime import date, datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from msgspec import Meta

from newtapi.base import JsonObject, Value
from newtapi.content import ApprovalState, Approver, EventState, Kind, Lane, Policy, Role
from newtapi.files import MAX_EVENT_FILES

MAX_NAME_BYTES = 200
MAX_PAGE = 1000
MAX_TOKEN_SECONDS = 86_400

# JSON Schema counts characters, but the limit is in bytes, so the gateway checks it itself.
_LENGTH = {"minLength": 1, "maxLength": MAX_NAME_BYTES}
Id = Annotated[str, Meta(description=f"1 to {MAX_NAME_BYTES} bytes.", extra_json_schema=_LENGTH)]
Key = Annotated[Id, Meta(extra_json_schema={"pattern": "^[^/]+$"})]
Words = Annotated[str, Meta(description="Not blank.", extra_json_schema={"pattern": r"\S"})]
Number = Annotated[int, Meta(ge=0, le=2**62)]
PageSize = Annotated[int, Meta(ge=1, le=MAX_PAGE)]
SessionFilter = Literal["failing", "running", "paused"]
SessionOrder = Literal["key", "recent"]


class NewEvent(Value, frozen=True, forbid_unknown_fields=True):
    id: Id
    text: Annotated[str, Meta(description="Not blank, unless there are `files`.")] = ""
    kind: Kind = "message"
    policy: Policy = "steer"
    priority: Lane = "interactive"
    meta: Any = None
    deliver_at: Annotated[datetime, Meta(tz=True)] | None = None
    tenant: Key | None = None
    output_schema: JsonObject | None = None
    rehearsal: bool = False
    # These are the ids of uploaded files.
    files: Annotated[tuple[str, ...], Meta(max_length=MAX_EVENT_FILES)] = ()


class NewMessage(Value, frozen=True, forbid_unknown_fields=True):
    id: Id
    role: Role
    text: Words
    file_held: bool = False
    rehearsal: bool = False
    by: Id | None = None  # History keeps this as the message's author.


class Fork(Value, frozen=True, forbid_unknown_fields=True):
    into: Key
    agent: str | None = None
    through_turn: UUID | None = None
    rehearsal: bool = False  # A fork of a rehearsal is always a rehearsal, whatever this says.
    # If this is set, no history is copied, so that a replay can start from the first turn.
    empty: bool = False
    model: Id | None = None  # The new session uses this model instead of the one that the app names.


class Pause(Value, frozen=True, forbid_unknown_fields=True):
    rehearsal: bool = False


class Resume(Value, frozen=True, forbid_unknown_fields=True):
    file_held: bool = False


class Answers(Value, frozen=True, forbid_unknown_fields=True):
    answers: dict[str, JsonObject | Literal["decline"]]
    by: Id | None = None  # History keeps this as the name of whoever answered.


class NewToken(Value, frozen=True, forbid_unknown_fields=True):
    ttl_seconds: Annotated[int, Meta(ge=1, le=MAX_TOKEN_SECONDS)] = 3600
    tenant: Key | None = None
    rehearsal: bool = False


class FileQuery(Value, frozen=True):
    name: Annotated[str, Meta(max_length=1000)] = ""
    rehearsal: bool = False


class DeleteQuery(Value, frozen=True):
    force: bool = False
    forks: bool = False


class LiveQuery(Value, frozen=True):
    cursor: Number = 0


class HistoryQuery(Value, frozen=True):
    after: Annotated[int, Meta(ge=-1, le=2**62)] = -1
    limit: Annotated[int, Meta(ge=1, le=2**62)] | None = None


class SearchQuery(Value, frozen=True):
    q: Annotated[str, Meta(min_length=1, max_length=1000)]
    limit: Annotated[int, Meta(ge=1, le=100)] = 10


class EventsQuery(Value, frozen=True):
    state: EventState = "pending"
    cursor: Number = 0
    limit: PageSize = 100


class ApprovalsQuery(Value, frozen=True):
    approver: Approver | None = None
    state: ApprovalState | None = None


class ApprovalQueueQuery(ApprovalsQuery, frozen=True):
    cursor: Number = 0
    limit: PageSize = 100
    tenant: Key | None = None


class WebhooksQuery(Value, frozen=True):
    cursor: Number = 0
    limit: PageSize = 100


class NewestFirstQuery(Value, frozen=True):
    cursor: Number | None = None
    limit: PageSize = 100


class SessionsQuery(Value, frozen=True):
    state: SessionFilter | None = None
    cursor: str = ""
    limit: PageSize = 100
    tenant: Key | None = None
    order: SessionOrder = "key"
    # Only sessions whose key contains this text, in any letter case, are listed.
    q: Annotated[str, Meta(max_length=MAX_NAME_BYTES)] = ""


class TenantsQuery(Value, frozen=True):
    cursor: str = ""
    limit: PageSize = 100


UsageGrouping = Literal["day", "tenant", "route"]


class UsageQuery(Value, frozen=True):
    tenant: Id | None = None
    since: date | None = None  # `since` and `until` are days in UTC, and both are included.
    until: date | None = None
    by: UsageGrouping | None = None
