"""Prepare the override file and the environment that fit newt's compose.yaml to a project.

The configuration and the secrets reach the containers as variables. So the permissions of the project's files
do not matter, no secret is written to another file, and Compose replaces the containers that an edit affects.
"""

import json
import os
import re
import sys
from collections.abc import Iterable
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, get_args
from urllib.parse import unquote, urlsplit

from newt_cli import configuration
from newt_cli.compose.app import app_service
from newt_cli.serve.environment import Service, environment_for, require_secrets, variables
from newtcore.errors import Invalid
from newtinfra.settings import Settings, SettingsError
from newtinfra.settings.base import split_address
from newtinfra.settings.load import config_file, load_settings

_LOOPBACK = r"(?:(?<=://)|(?<=@))(?:127\.0\.0\.1|localhost|\[::1\])(?![\w.-])"
_HOST = "host.docker.internal"
_OFF = {"scale": 0}
# compose.yaml passes these keys on for the demo, so a project that does not use them sets them to nothing.
_DEMO_API_KEYS = {"ANTHROPIC_API_KEY", "OPENAI_API_KEY"}
_STACK_VARIABLES = {"NEWT_DATABASE_URL", "NEWT_DATABASE_PASSWORD", "OTEL_EXPORTER_OTLP_HEADERS"}


def prepare(config: Path | None, clone: Path | None, starting: bool) -> tuple[list[str], dict[str, str]]:
    """Write the override file, and return the options and the environment for `docker compose`."""
    stack, file = _stack_file(clone), config_file(config).absolute()
    settings, folder = configuration.load(file), file.parent
    if starting:
        require_secrets(settings)
    if settings.server.tls or settings.cluster.tls:
        raise SettingsError(f"{file}: the stack's Envoy speaks no TLS. Remove [server.tls] and [cluster.tls]")

    dotenv = configuration.read_dotenv(folder / ".env")
    app_port = _app_port(settings) if (folder / "main.py").exists() else None
    shell = dict(os.environ) | _google_credentials(settings)
    environment = _ports(settings) | dotenv | shell | _database(settings)
    environment["NEWT_SERVER_TOML"] = _as_containers_see_it(file.read_text("utf-8"), app_port)
    # A build attestation holds the build's time, so with one each `up` would replace every container.
    environment["BUILDX_NO_DEFAULT_ATTESTATIONS"] = "1"

    services = _services(settings, shell) | {"app": _OFF, "model": _OFF}
    private = folder / ".newt" / "compose"
    private.mkdir(mode=0o700, parents=True, exist_ok=True)
    if app_port:
        # The app gets its token, and every variable in .env that newt does not use.
        names = {agent.app_token_env or agent.token_env for agent in settings.agents.values()}
        names |= dotenv.keys() - variables(load_settings(file)) - _STACK_VARIABLES
        services["app"] = app_service(folder, private / "app", names, refresh=starting)
    name = "newt-" + re.sub(r"[^a-z0-9_-]", "-", folder.name.lower())
    override = private / "override.json"
    override.write_text(json.dumps({"name": name, "services": services}, indent=2).replace("$", "$$"))

    files = [stack, override, *folder.glob("compose.override.yaml")]
    if starting:
        print(
            f"The console will be at http://127.0.0.1:{environment['NEWT_HTTP_PORT']}/console",
            file=sys.stderr,
        )
    return ["--env-file", os.devnull, *(f"--file={each}" for each in files)], environment


def _stack_file(clone: Path | None) -> Path:
    origin = json.loads(distribution("newt-runtime").read_text("direct_url.json") or "{}")
    if clone is None and "dir_info" in origin:
        clone = Path(unquote(urlsplit(origin["url"]).path))
    if clone is None or not (clone / "deploy/compose/Dockerfile").exists():
        raise Invalid(
            "the stack is built from a clone of newt's repository. Name it with --clone or NEWT_CLONE"
        )
    return clone.absolute() / "compose.yaml"


def _services(settings: Settings, shell: Iterable[str]) -> dict[str, Any]:
    """List the variables that each container gets. Compose takes their values from its own environment."""
    generated = {settings.cluster.token_env, settings.cluster.spare_token_env}
    # The shell's PG* variables, such as PGSSLMODE, are for the project's own Postgres and not the stack's.
    known = variables(settings) | {
        name for name in shell if settings.database.url_env or not name.startswith("PG")
    }
    kept = {
        each: set(environment_for(each, settings, dict.fromkeys(known, ""))) for each in get_args(Service)
    }
    # A variable that every service would keep is none of newt's secrets, so it is left out unless the
    # settings name it.
    unrelated = set.intersection(*kept.values()) - variables(settings)
    given = {service: names - unrelated - generated for service, names in kept.items()}
    given["cli"] = set().union(*given.values())
    for service in ("provider-client", "cli"):
        given[service] |= {f"{name}=" for name in _DEMO_API_KEYS - given[service]}
    return {
        service: {"environment": ["NEWT_SERVER_TOML", *sorted(names)]} for service, names in given.items()
    } | {"secrets": {"environment": {"TOKEN_HINT": "your agent's token from .env"}}}


def _google_credentials(settings: Settings) -> dict[str, str]:
    """Pass Google's credentials as text, since a container cannot read the file. start.sh writes it back."""
    file = os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")
    if not file or all(route.credentials != "google" for route in settings.routes.values()):
        return {}
    try:
        return {"GOOGLE_CREDENTIALS_JSON": Path(file).read_text("utf-8")}
    except (OSError, UnicodeDecodeError):
        raise SettingsError(f"GOOGLE_APPLICATION_CREDENTIALS: cannot read {file} as text") from None


def _app_port(settings: Settings) -> int | None:
    """Guess the port of main.py: it is the port of the first agent whose app is on this machine."""
    urls = (agent.context_provider or agent.mcp or "" for agent in settings.agents.values())
    return next((urlsplit(url).port for url in urls if re.search(_LOOPBACK, url)), None)


def _as_containers_see_it(text: str, app_port: int | None = None) -> str:
    if app_port:
        text = re.sub(rf"{_LOOPBACK}:{app_port}\b", "app:8000", text)
    return re.sub(_LOOPBACK, _HOST, text)


def _ports(settings: Settings) -> dict[str, str]:
    """Publish the stack on the project's ports, so that its clients still find newt. 0 is any free port."""
    listens = {"NEWT_HTTP_PORT": settings.server.listen, "NEWT_GRPC_PORT": settings.server.grpc_listen}
    return {name: str(split_address(at, "server")[1] if at else 0) for name, at in listens.items()}


def _database(settings: Settings) -> dict[str, str]:
    """Point the stack at the project's Postgres, if it names one. Otherwise the stack runs its own."""
    database = settings.database
    if not database.url_env:
        return {}
    sources = {"NEWT_DATABASE_URL": database.url_env}
    sources |= {"NEWT_DATABASE_PASSWORD": "PGPASSWORD"} if "PGPASSWORD" in os.environ else {}
    sources |= {name: name for name in (database.url_env, database.listen_url_env) if name}
    return {name: _as_containers_see_it(os.environ.get(source, "")) for name, source in sources.items()}
