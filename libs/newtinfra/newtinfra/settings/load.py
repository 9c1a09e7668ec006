"""Reading `server.toml`."""

import tomllib

import msgspec

from newtinfra.settings.tables import Settings


def parse_settings(text: str) -> Settings:
    return msgspec.convert(tomllib.loads(text), Settings)
