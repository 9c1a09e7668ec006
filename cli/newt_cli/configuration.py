"""Load `server.toml`, and its secrets from the `.env` file beside it."""

import os
from pathlib import Path

from dotenv import dotenv_values
from msgspec.structs import replace

from newt_cli.serve.environment import variables
from newtinfra.settings import Settings, SettingsError
from newtinfra.settings.load import config_file, load_settings


def load(path: Path | None) -> Settings:
    """Load the settings without the routes that nothing uses, so that those need no API key."""
    settings = load_settings(path)
    used = {name for model in settings.models.values() for name in model.chain}
    used |= {agent.transcription for agent in settings.agents.values() if agent.transcription}
    settings = replace(
        settings, routes={name: each for name, each in settings.routes.items() if name in used}
    )
    _take_secrets(config_file(path).with_name(".env"), variables(settings))
    return settings


def _take_secrets(file: Path, names: set[str]) -> None:
    """Set only these variables from the file. Others, such as a proxy or PGHOST, may be meant for the app."""
    missing = {name for name in names if not os.environ.get(name, "").strip()}
    if missing:
        os.environ.update({name: value for name, value in read_dotenv(file).items() if name in missing})


def read_dotenv(file: Path) -> dict[str, str]:
    """Return the variables that have a value in the file, which need not exist."""
    try:
        return {name: value for name, value in dotenv_values(file, encoding="utf-8-sig").items() if value}
    except UnicodeDecodeError:
        raise SettingsError(f"{file}: not UTF-8 text. Save it as UTF-8") from None
