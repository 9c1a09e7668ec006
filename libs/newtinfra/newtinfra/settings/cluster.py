"""`[cluster]` says how the services find and trust each other when they run as separate processes.

Three rolling restarts change the token without downtime. The first adds the new token as the spare, the
second swaps the two, and the third removes the spare. Give NATS the new token after the first.
"""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from newtinfra.settings.base import Seconds, SettingsError, Table, secret

Address = Annotated[str, Meta(pattern=r"^[^\s/@]+:\d{1,5}$")]
_TOKEN = re.compile(r"[!-~]{16,1024}")  # The token must be valid in a header.


class Tls(Table, frozen=True, kw_only=True):
    """With this table, gRPC and NATS both need TLS, since both carry the token. Files are PEM."""

    ca: str | None = None  # Clients trust this authority, or without it the public ones.
    cert: str | None = None  # The toolhost and the provider-client present this certificate.
    key: str | None = None
    server_name: str | None = None  # If it is set, certificates must have this name, and not the address.

    def read(self, name: Literal["ca", "cert", "key"]) -> bytes:
        path = getattr(self, name)
        if path is None:
            raise SettingsError(f"cluster.tls.{name}: this service needs it to offer TLS")
        try:
            data = Path(path).read_bytes()
        except OSError as error:
            raise SettingsError(f"cluster.tls.{name}: cannot read the file: {error.strerror}") from None
        if b"-----BEGIN " not in data:
            raise SettingsError(f"cluster.tls.{name}: the file is not in PEM format")
        return data


class Cluster(Table, frozen=True, kw_only=True):
    token_env: str = "NEWT_CLUSTER_TOKEN"
    # This variable is set only during a rotation. Servers accept its token too, and it is tried on NATS.
    spare_token_env: str = "NEWT_CLUSTER_SPARE_TOKEN"
    nats: Annotated[str, Meta(pattern=r"^(nats|tls)://[^\s/@]+$")] = "nats://127.0.0.1:4222"
    toolhost: Address = "127.0.0.1:7881"
    provider_client: Address = "127.0.0.1:7882"
    toolhost_listen: Address = "127.0.0.1:7881"
    provider_client_listen: Address = "127.0.0.1:7882"
    # A silent peer is pinged after this time, and then has as long again to answer.
    keepalive_seconds: Seconds = 10
    # A stopping toolhost or provider-client gives its calls this long to finish.
    drain_seconds: Seconds = 20
    tls: Tls | None = None

    def tokens(self) -> list[str]:
        """Return the token to send, and then the spare if there is one."""
        tokens = {"cluster.token_env": secret(self.token_env, "cluster.token_env")}
        if spare := os.environ.get(self.spare_token_env, "").strip():
            tokens["cluster.spare_token_env"] = spare
        for key, token in tokens.items():
            if not _TOKEN.fullmatch(token):
                raise SettingsError(f"{key}: the token must be 16 to 1,024 ASCII characters with no spaces")
        return list(tokens.values())
