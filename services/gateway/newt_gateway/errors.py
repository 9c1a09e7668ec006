"""Only the gateway raises these errors. `STATUSES` says how HTTP and gRPC report each."""

from newtcore.errors import Invalid, NewtError, Unavailable
from newtcore.storage import Unreadable


class Unauthorized(NewtError):
    """The token is missing or wrong. An unknown agent looks the same, so names cannot be probed."""


class Forbidden(NewtError):
    """The session token is valid, but may not do this."""


class NotFound(NewtError):
    """There is no such session, event or question."""


class Conflict(NewtError):
    """The session's state does not allow this now."""


class Exists(Conflict):
    """The session that was to be created already exists."""


class InboxFull(NewtError):
    """The inbox is full, so nothing was stored. The caller can try again once a turn has made room."""


class TooMany(NewtError):
    """The session's browsers have reached one of their limits. Nothing was done."""

    def __init__(self, reason: str, retry_seconds: int) -> None:
        super().__init__(reason)
        self.retry_seconds = retry_seconds


class TooLarge(NewtError):
    """The request is larger than a limit allows."""


STATUSES: dict[type[NewtError], tuple[int, str]] = {
    Invalid: (400, "INVALID_ARGUMENT"),
    Unauthorized: (401, "UNAUTHENTICATED"),
    Forbidden: (403, "PERMISSION_DENIED"),
    NotFound: (404, "NOT_FOUND"),
    Exists: (409, "ALREADY_EXISTS"),
    Conflict: (409, "FAILED_PRECONDITION"),
    TooLarge: (413, "RESOURCE_EXHAUSTED"),
    TooMany: (429, "RESOURCE_EXHAUSTED"),
    InboxFull: (429, "RESOURCE_EXHAUSTED"),
    Unavailable: (503, "UNAVAILABLE"),
}


def no_session() -> NotFound:
    return NotFound("there is no such session")


def other_tenant() -> Conflict:
    return Conflict("the session already belongs to another tenant")


def database_unavailable(cause: Unavailable | None = None) -> Unavailable:
    """Make the error that a caller sees. The driver's own may name hosts and users, so it is left out."""
    return Unavailable(str(cause) if isinstance(cause, Unreadable) else "Postgres does not answer")
