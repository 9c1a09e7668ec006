"""Both ends of a call agree on how errors are sent, how large a request may be, and when a peer is gone."""

from newt.v1.multiplex_pb2 import Failure
from newtcore.codec import clean, excerpt
from newtcore.errors import (
    CutOff,
    Doubtful,
    Invalid,
    NewtError,
    NotSent,
    Overflow,
    Rejected,
    Unavailable,
    Unreserved,
)
from newtinfra.settings import Settings

Options = dict[str, int | str]

REPLICA = "newt-replica"  # With this header a server accepts a stream, and names its process.
_CAUSES: dict[type[NewtError], "Failure.Cause.ValueType"] = {
    Invalid: Failure.CAUSE_INVALID,
    Overflow: Failure.CAUSE_OVERFLOW,
    Rejected: Failure.CAUSE_REJECTED,
    Doubtful: Failure.CAUSE_DOUBTFUL,
    Unreserved: Failure.CAUSE_UNRESERVED,
    NotSent: Failure.CAUSE_NOT_SENT,
    Unavailable: Failure.CAUSE_UNAVAILABLE,  # It comes last, since the three above are its subclasses.
}
_ERRORS = {cause: kind for kind, cause in _CAUSES.items()}
_ERROR_CHARS = 4000


def is_expected(error: BaseException) -> bool:
    return isinstance(error, tuple(_CAUSES))


def write_failure(error: BaseException) -> bytes:
    for kind, cause in _CAUSES.items():
        if isinstance(error, kind):
            message, unquoted = (clean(excerpt(text, _ERROR_CHARS)) for text in (str(error), error.unquoted))
            return Failure(cause=cause, message=message, unquoted=unquoted).SerializeToString()
    # Only newt's own errors are known to hold no secret.
    return Failure(message=f"{type(error).__name__}: see the service's log").SerializeToString()


def read_failure(peer: str, data: bytes) -> NewtError:
    failure = Failure.FromString(data)
    if kind := _ERRORS.get(failure.cause):
        return kind(failure.message, failure.unquoted or f"{peer} failed")
    return CutOff(f"{peer}: {failure.message}")


def request_limit(settings: Settings) -> int:
    """Return the largest request that a service takes.

    It must fit a group of tool calls, which holds a model's answer, the list of servers and a person's
    answers.
    """
    largest = max(settings.limits.answer_bytes, settings.limits.request_bytes)
    return min(max(4 * largest, 16 << 20), 2**31 - 1)


def keepalive(settings: Settings) -> Options:
    """Return the options for pings. Streams have no timeout, so only pings detect a frozen peer."""
    milliseconds = max(int(settings.cluster.keepalive_seconds * 1000), 1)
    return {
        "grpc.keepalive_time_ms": milliseconds,
        "grpc.keepalive_timeout_ms": milliseconds,
        "grpc.http2.ping_timeout_ms": milliseconds,
        "grpc.keepalive_permit_without_calls": 1,
        "grpc.http2.max_pings_without_data": 0,
    }
