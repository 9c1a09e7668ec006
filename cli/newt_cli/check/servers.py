"""Check the database, the model routes and newt itself."""

import os
import time
from collections.abc import AsyncIterator
from pathlib import Path

import httpx
from msgspec.structs import replace

from newt_cli.check.conversation import converse, transcribe_silence
from newt_cli.check.findings import DENIED, EXPECTED, MISSING, UNREACHED, Finding, failure
from newt_cli.remote import http_for, url_of
from newt_cli.terminal import count
from newt_provider_client.service import open_provider_client
from newtinfra.postgres.database import connect_directly, translated
from newtinfra.postgres.migrate import known_migrations
from newtinfra.settings import Settings, SettingsError, secret
from newtinfra.settings.hosts import TRANSCRIPTION
from newtinfra.settings.routes import Model
from newtlocal.postgres import running_url
from newtlocal.programs import OLDEST_POSTGRES, find_postgres, server_user

_SECONDS = 15  # The timeout is generous because all checks share one event loop, which a slow import blocks.
_APPLIED = "SELECT version FROM newt_migrations"


async def probe_database(settings: Settings) -> AsyncIterator[Finding]:
    database = settings.database
    fixes = {
        "password|role": "Correct the user or the password in the URL.",
        "database .* does not exist": "Create the database. newt creates only its tables.",
        f"{UNREACHED}|timeout|no such file": "Start Postgres, or correct the host and port in the URL.",
    }
    try:
        if not database.embedded:
            yield await _inspect(secret(database.url_env or "", "database.url_env"), "url_env")
            if variable := database.listen_url_env:
                await _inspect(secret(variable, "database.listen_url_env"), "listen_url_env")
        elif url := running_url(database.embedded):
            yield await _inspect(url, "embedded")
        else:
            yield await _inspect_folder(Path(database.embedded))
    except EXPECTED as error:
        yield failure("database", error, fixes)


async def _inspect_folder(folder: Path) -> Finding:
    """Check embedded Postgres without starting it, which would keep `newt serve` from starting."""
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise SettingsError(f"database.embedded: {nearest} is not a folder that newt can write to")
    version = folder / "postgres" / "PG_VERSION"
    major = version.read_text().strip() if version.exists() else ""
    binaries = await find_postgres(server_user(), int(major) if major.isdecimal() else None)
    return Finding("ok", "database", f"embedded; `newt serve` will start it from {binaries}")


async def _inspect(url: str, key: str) -> Finding:
    with translated:
        connection = await connect_directly(url, key, seconds=_SECONDS)
        try:
            major = connection.get_server_version().major
            migrated, may_create, standby = await connection.fetchval(
                "SELECT (to_regclass('newt_migrations') IS NOT NULL,"
                " has_schema_privilege(current_schema(), 'CREATE'), pg_is_in_recovery())",
                timeout=_SECONDS,
            )
            rows = await connection.fetch(_APPLIED, timeout=_SECONDS) if migrated else []
        finally:
            await connection.close()
    applied, known = {row[0] for row in rows}, known_migrations().keys()
    if major < OLDEST_POSTGRES:
        return Finding("failed", "database", f"Postgres {major}", f"Use {OLDEST_POSTGRES} or later.")
    if standby:
        return Finding("failed", "database", "it is a read-only standby", "Name the primary in the URL.")
    if applied - known:
        return Finding("failed", "database", "its tables are those of a newer newt", "Upgrade newt.")
    if known == applied:
        return Finding("ok", "database", f"Postgres {major}, with newt's tables up to date")
    due = count(len(known - applied), "migration")
    if not may_create:
        return Finding("failed", "database", f"{due} to apply", "Grant the user CREATE on the schema.")
    return Finding("ok", "database", f"Postgres {major}; newt will apply {due} when it starts")


async def probe_route(settings: Settings, name: str, call: bool) -> AsyncIterator[Finding]:
    route, subject = settings.routes[name], f"route {name}"
    seconds = min(route.first_byte_seconds, route.total_seconds, _SECONDS)
    route = replace(route, max_retry_wait_seconds=0)
    alone = replace(settings, routes={name: route}, models={name: Model(chain=(name,))}, agents={})
    key = f"Check the key in {route.key_env}." if route.key_env else f"Give routes.{name} a key_env."
    if route.credentials != "key":
        key = f"Sign in to {route.credentials} with access to the model, or give routes.{name} a key_env."
    fixes = {
        "^when sent|^in a second": f"If this is a gateway, name the host behind it in routes.{name}.host.",
        f"{DENIED}|credentials": key,
        MISSING: f"Check base_url, protocol and model in [routes.{name}].",
        r"\b(?:402|429)\b": "The account is out of quota, or at its rate limit.",
        UNREACHED: f"Start what serves {route.base_url}, or correct routes.{name}.base_url.",
    }
    try:
        async with open_provider_client(alone) as client:
            if not call:
                yield Finding("ok", subject, f"{route.model}, not called")
                return
            if route.protocol == TRANSCRIPTION:
                await transcribe_silence(client.models, name, seconds)
                yield Finding("ok", subject, f"{route.model} took a second of silence")
                return
            began = time.monotonic()
            called = await converse(client.models, name, seconds)
            detail = f"{route.model} answered three calls in {time.monotonic() - began:.2f} s"
            yield Finding("ok", subject, detail if called else f"{detail}, but did not call the tool")
    except TimeoutError:
        fix = f"See the log of what serves {route.base_url}. If it is still loading its model, try again."
        yield Finding("failed", subject, f"no answer within {seconds:g} s", fix)
    except EXPECTED as error:
        yield failure(subject, error, fixes)


async def probe_gateway(settings: Settings) -> AsyncIterator[Finding]:
    url = url_of(settings.server)
    try:
        # TLS is not verified, because the certificate names the public host and this request holds no secret.
        async with http_for(url, verify=False) as http:
            status = (await http.get(f"{url}/healthz", timeout=_SECONDS)).status_code
    except httpx.TransportError:
        yield Finding("note", "newt", f"not running at {url}", "Start it with `newt serve`.")
        return
    if status == 200:
        yield Finding("ok", "newt", f"running at {url}")
    elif status == 503:
        yield Finding("failed", "newt", f"running at {url}, but it cannot reach its database")
    else:
        yield Finding("failed", "newt", f"another program answers at {url}", "Change server.listen.")
