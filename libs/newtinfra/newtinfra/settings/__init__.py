"""This package reads and checks `server.toml`."""

from newtinfra.settings.base import SettingsError, secret
from newtinfra.settings.tables import Settings

__all__ = ["Settings", "SettingsError", "secret"]
