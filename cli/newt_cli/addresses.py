"""Turn the address that a server listens on into one that this machine can connect to."""

from newtinfra.settings.base import split_address

_EVERY_INTERFACE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def own_address(listen: str) -> str:
    host, port = split_address(listen, "listen")
    host = _EVERY_INTERFACE.get(host, host)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
