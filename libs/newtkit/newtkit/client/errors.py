"""The client raises these errors."""

from newtkit.client.frame import Frame


class ClientError(Exception):
    """Every error that the client raises derives from this one."""


class Unreachable(ClientError):
    """No answer came. The request may or may not have been acted on."""


class ApiError(ClientError):
    """newt refused the request, and `message` says why."""

    def __init__(self, status: int, message: str, retry_after: float | None = None) -> None:
        super().__init__(status, message, retry_after)
        self.status = status
        self.message = message
        self.retry_after = retry_after

    def __str__(self) -> str:
        return f"{self.status}: {self.message}"


class TurnFailed(ClientError):
    def __init__(self, frame: Frame) -> None:
        super().__init__(frame)
        self.frame = frame

    def __str__(self) -> str:
        return f"{self.frame.code}: {self.frame.error}"


class EventGone(ClientError):
    """The event is not in the inbox, and the feed shows no turn that took it."""

    def __init__(self, event_id: str) -> None:
        super().__init__(event_id)
        self.event_id = event_id

    def __str__(self) -> str:
        return f"no turn will take event {self.event_id!r}: it was withdrawn, filed, erased or never sent"
