"""Errors that cross a port, named for what the caller must do about them."""


class NewtError(Exception):
    """The root. A message never holds a credential."""


class Invalid(NewtError):
    """The input is wrong, and the message says how. The same input will fail again."""


class Unavailable(NewtError):
    """Something newt depends on is down, out of quota or misconfigured. Wait, then try again."""


class NotSent(Unavailable):
    """It could not even be asked, so nothing has started."""


class Overflow(NewtError):
    """The prompt does not fit the model. Make it smaller."""


class Rejected(NewtError):
    """The model refuses this request. Waiting will not help."""


class LeaseLost(NewtError):
    """The session has another owner, or is gone. Stop, and write nothing more."""
