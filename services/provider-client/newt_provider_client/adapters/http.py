"""This holds the HTTP sessions and helpers that requests to apps and to models share."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from urllib.parse import quote

import aiohttp
from yarl import URL

from newt_provider_client.failure import CancelledUnsent
from newtcore.codec import clean, encode
from newtinfra.settings import SettingsError

ERROR_BYTES = 64 << 10
QUOTED_CHARACTERS = 300
_TIMED_OUT = (408, 504, 524)  # The last is Cloudflare's.


@dataclass(frozen=True)
class Http:
    pooled: aiohttp.ClientSession
    # This session opens a new connection each time. It is for retries, since a server that has closed one
    # idle connection has probably closed the others.
    fresh: aiohttp.ClientSession


@asynccontextmanager
async def open_http(*middlewares: aiohttp.ClientMiddlewareType) -> AsyncIterator[Http]:
    async with (
        _session(aiohttp.TCPConnector(limit=0, keepalive_timeout=30), middlewares) as pooled,
        _session(aiohttp.TCPConnector(limit=0, force_close=True), middlewares) as fresh,
    ):
        yield Http(pooled, fresh)


def _session(
    connector: aiohttp.TCPConnector, middlewares: tuple[aiohttp.ClientMiddlewareType, ...]
) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        middlewares=middlewares,
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
    )


def endpoint(base: str, path: str | Callable[[str], str], key: str) -> URL:
    """Build a URL from `base`. `path` is appended, or is a function that rewrites the base's path."""
    try:
        url = URL(base)
    except ValueError:
        raise SettingsError(f"{key}: not a valid URL") from None
    if url.user or url.password:
        raise SettingsError(f"{key}: a URL cannot hold a user name or a password")
    start = url.raw_path.rstrip("/")
    return url.with_path(
        start + path if isinstance(path, str) else path(start), encoded=True, keep_query=True
    )


def header_safe(credential: str, key: str) -> str:
    if not (credential.isascii() and credential.isprintable()):
        raise SettingsError(f"{key}: the variable holds a character that an HTTP header cannot carry")
    return credential


def dropped(error: BaseException) -> bool:
    """Return True if the error may only mean that the server had closed an idle connection."""
    return isinstance(
        error, aiohttp.ServerDisconnectedError | aiohttp.ClientOSError | aiohttp.ClientConnectionResetError
    ) and not isinstance(error, aiohttp.ClientConnectorError)


def unsent(error: aiohttp.ClientError) -> bool:
    """Return True if no connection was made, so that the server cannot have seen the request."""
    return isinstance(
        error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError | aiohttp.ClientHttpProxyError
    )


def refused(status: int) -> bool:
    """Return True if the status is a refusal. A timeout does not count, since the model may have run."""
    return status >= 300 and status not in _TIMED_OUT


@contextmanager
def watched(body: bytes) -> Iterator[AsyncIterator[bytes]]:
    """Wrap a request body. Until a connection has read it, a cancellation is raised as `CancelledUnsent`."""
    taken = False

    async def give() -> AsyncIterator[bytes]:
        nonlocal taken
        taken = True
        yield body

    try:
        yield give()
    except asyncio.CancelledError:
        if taken:
            raise
        raise CancelledUnsent from None


def describe(error: aiohttp.ClientError) -> str:
    """Say what failed in our own words. aiohttp's may quote the URL's query, or what the server sent."""
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"Cannot connect to {error.host}:{error.port} ({_obstacle(error)})"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy refused to connect (HTTP {error.status})"
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return "timed out while connecting"
    return f"the connection failed ({type(error).__name__})"


def _obstacle(error: aiohttp.ClientConnectorError) -> str:
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "unknown host name"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "its TLS certificate is not trusted"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed"
    return os.strerror(error.errno).lower() if error.errno else "no address answers"


async def read_up_to(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """Read the body, but stop once more than `limit` bytes have come."""
    chunks = []
    size = 0
    while size <= limit and (chunk := await response.content.readany()):
        chunks.append(chunk)
        size += len(chunk)
    return b"".join(chunks)


def quoted(text: str, *credentials: str) -> str:
    """Return the start of a server's message on one line, without any credentials that it echoed."""
    for credential in filter(None, credentials):
        escaped = encode(credential)[1:-1].decode()
        for form in (credential, escaped, escaped.replace("/", "\\/"), quote(credential, safe="")):
            text = text.replace(form, "[redacted]")
    return "".join(c if c.isprintable() else " " for c in clean(text[:QUOTED_CHARACTERS])).strip()
