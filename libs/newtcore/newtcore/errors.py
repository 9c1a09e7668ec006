"""Ports raise these errors. Each one's docstring says what the caller must do about it."""


class NewtError(Exception):
    """All of newt's own errors derive from this one. A message never holds a credential."""

    def __init__(self, message: str = "", unquoted: str | None = None) -> None:
        """`unquoted` is the message for logs.

        It omits what other servers said, which may echo a person's text.
        """
        super().__init__(message)
        self.unquoted = message if unquoted is None else unquoted


class Invalid(NewtError):
    """The input is wrong, and the message says how. The same input will fail again."""


class Unavailable(NewtError):
    """Something newt depends on is down, out of quota or misconfigured. Wait, then try again."""


class NotSent(Unavailable):
    """The request never reached the other service, so nothing has started."""


class CutOff(Unavailable):
    """The connection broke during a call, so the other service may have done more than it reported."""


class Unreserved(Unavailable):
    """The model call's reservation is used up, or too small for its next route. Reserve again to go on."""


class OverBudget(Unavailable):
    """A budget has no room for the next model call. Wait until it is raised, or its period ends."""

    def __init__(self, message: str, seconds_left: float, exceeds_cap: bool = False) -> None:
        super().__init__(message)
        self.seconds_left = seconds_left
        self.exceeds_cap = exceeds_cap  # The call would not fit even if nothing had been spent.


class Doubtful(Unavailable):
    """The model's host failed, and the cause could be either an outage or this particular request."""


class Overflow(NewtError):
    """The prompt does not fit the model. Make it smaller."""


class Rejected(NewtError):
    """The model's host refuses this request. Waiting will not help, unless it refuses every request."""


class LeaseLost(NewtError):
    """Another runner has the session's lease, or the session was deleted. Stop, and write nothing more."""
