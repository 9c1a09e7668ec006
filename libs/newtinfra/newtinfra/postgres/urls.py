"""This module adapts the Postgres URLs of hosting services for asyncpg.

Those URLs are written for libpq. asyncpg sends any parameter that it does not know to the server, which
refuses it.
"""

import ssl
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import certifi

_FOR_OTHER_CLIENTS = {
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
    *("fallback_application_name", "gssencmode", "sslcompression", "sslsni", "uselibpqcompat"),
    *("pgbouncer", "supa", "connection_limit", "pool_timeout"),
}
_LOCAL = ("localhost", "127.0.0.1", "::1", None)


def connect_arguments(url: str, timeout: float) -> dict[str, Any]:
    """Return the `dsn` and `timeout` for asyncpg. Raises `ValueError` if the URL is not valid."""
    address, _, query = url.partition("?")
    options = {name: value for name, value in parse_qsl(query) if name not in _FOR_OTHER_CLIENTS}
    timeout = max(0, int(options.pop("connect_timeout", 0))) or timeout
    if options.pop("ssl", "") == "true":  # libpq takes this from URLs that were written for JDBC.
        options.setdefault("sslmode", "require")
    # asyncpg cannot bind the password to the TLS channel. That is a guard against a man in the middle,
    # so a check of the server's certificate takes its place.
    if options.pop("channel_binding", "") == "require" and urlsplit(address).hostname not in _LOCAL:
        options.setdefault("sslrootcert", "system")
        if options.get("sslmode") != "verify-ca":
            options["sslmode"] = "verify-full"
    if options.get("sslrootcert") == "system":
        # Anyone can have a certificate from a public authority, so its name must be checked too.
        options["sslmode"] = "verify-full"
        options["sslrootcert"] = ssl.get_default_verify_paths().cafile or certifi.where()
    return {"dsn": f"{address}?{urlencode(options)}" if options else address, "timeout": timeout}
