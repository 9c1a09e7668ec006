"""`newt health` serves as a container's health check."""

import asyncio
from typing import Annotated

import typer

from newt_cli.addresses import own_address
from newt_cli.options import Config
from newt_cli.serve.environment import Service
from newtcore.errors import Unavailable
from newtinfra.settings import Settings, secret
from newtinfra.settings.load import load_settings

_TIMEOUT_SECONDS = 5


def health(
    service: Annotated[Service, typer.Argument(metavar="SERVICE", help="The service on this host.")],
    config: Config = None,
) -> None:
    """Exit with 0 if SERVICE can work, and otherwise say why not.

    With health.listen set, it asks /readyz there. Without it a runner serves nothing, so the check is then
    that Postgres, a toolhost and a provider-client answer.
    """
    settings = load_settings(config)
    cluster = settings.cluster
    match service:
        case _ if settings.health.listen:
            _ask_http(service, own_address(settings.health.listen), "/readyz", tls=False)
        case "gateway":
            _ask_http(
                service, own_address(settings.server.listen), "/healthz", settings.server.tls is not None
            )
        case "toolhost":
            _ask_grpc(settings, service, own_address(cluster.toolhost_listen))
        case "provider-client":
            _ask_grpc(settings, service, own_address(cluster.provider_client_listen))
        case "runner":
            _ask_grpc(settings, "toolhost", cluster.toolhost)
            _ask_grpc(settings, "provider-client", cluster.provider_client)
            asyncio.run(_ask_postgres(secret(settings.database.url_env or "", "database.url_env")))


def _ask_http(name: str, address: str, path: str, tls: bool) -> None:
    import ssl
    from http.client import HTTPConnection, HTTPException, HTTPSConnection

    connection = HTTPConnection(address, timeout=_TIMEOUT_SECONDS)
    if tls:
        # TLS is not verified, because the certificate names the public host and this request holds no secret.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = HTTPSConnection(address, timeout=_TIMEOUT_SECONDS, context=context)
    try:
        connection.request("GET", path)
        status = connection.getresponse().status
    except (OSError, HTTPException) as error:
        raise Unavailable(f"{name} at {address}: {error}") from None
    if status != 200:
        raise Unavailable(f"{name} at {address}: {path} answers {status}")


def _ask_grpc(settings: Settings, name: str, address: str) -> None:
    import grpc
    from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

    options: list[tuple[str, int | str]] = [("grpc.enable_http_proxy", 0)]
    if tls := settings.cluster.tls:
        options += [("grpc.ssl_target_name_override", tls.server_name)] if tls.server_name else []
        credentials = grpc.ssl_channel_credentials(tls.read("ca") if tls.ca else None)
        channel = grpc.secure_channel(f"dns:///{address}", credentials, options)
    else:
        channel = grpc.insecure_channel(f"dns:///{address}", options)
    with channel:
        check = channel.unary_unary(
            "/grpc.health.v1.Health/Check",
            HealthCheckRequest.SerializeToString,
            HealthCheckResponse.FromString,
        )
        try:
            answer = check(HealthCheckRequest(), timeout=_TIMEOUT_SECONDS)
        except grpc.RpcError as error:
            raise Unavailable(f"{name} at {address}: {error.details()}") from None
    if answer.status != HealthCheckResponse.SERVING:
        raise Unavailable(f"{name} at {address}: it is stopping")


async def _ask_postgres(url: str) -> None:
    from newtinfra.postgres.database import connect_directly, translated

    with translated:
        connection = await connect_directly(url, "url_env", seconds=_TIMEOUT_SECONDS)
        await connection.close()
