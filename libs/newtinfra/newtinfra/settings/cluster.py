"""`[cluster]`: how the services find and trust each other when they run apart."""

from newtinfra.settings.base import Table


class Cluster(Table, frozen=True, kw_only=True):
    token_env: str = "NEWT_CLUSTER_TOKEN"
    nats: str = "nats://127.0.0.1:4222"
    toolhost: str = "127.0.0.1:7881"
    provider_client: str = "127.0.0.1:7882"
    toolhost_listen: str = "127.0.0.1:7881"
    provider_client_listen: str = "127.0.0.1:7882"
