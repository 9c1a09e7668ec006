"""Write a new project from the files in `template/`."""

import os
import secrets
import shlex
import socket
from contextlib import ExitStack, suppress
from importlib.resources import files
from pathlib import Path
from string import Template

from rich.padding import Padding
from rich.text import Text

from newt_cli.terminal import columns, console, one_line, say
from newtcore.errors import Invalid

_FILES = {
    "agent.py": "the agent: its instructions, pages and tools",
    "main.py": "the web app that serves it",
    "test_agent.py": "a test on a real newt",
    "server.toml": "newt's configuration; its first setting picks the model",
    ".env": "two new tokens, and the place for API keys",
    ".gitignore": "keeps secrets and data out of git",
}


def init(folder: Path, port: int | None, app_port: int | None) -> None:
    if os.path.lexists(folder) and not folder.is_dir():
        raise Invalid(f"{folder} is not a folder")
    if taken := [name for name in _FILES if os.path.lexists(folder / name)]:
        raise Invalid(f"{folder} already has {', '.join(taken)}, so nothing was written. Name another folder")
    port = port or _free_port(7878, app_port)
    app_port = app_port or _free_port(8000, port)
    tokens = {"token": secrets.token_hex(24), "app_token": secrets.token_hex(24)}
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as undo:
        for name in _FILES:
            template = (files("newt_cli.init") / "template" / f"{name.lstrip('.')}.txt").read_text("utf-8")
            text = Template(template).substitute(tokens, port=port, app_port=app_port)
            created = os.open(
                folder / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if name == ".env" else 0o666
            )
            undo.callback((folder / name).unlink)
            with os.fdopen(created, "w", encoding="utf-8") as file:
                file.write(text)
        undo.pop_all()
    say(one_line(f"Created in {folder}:", "bold"))
    _list(_FILES)
    say(
        ("\nNext", "bold"),
        one_line("" if folder.samefile(".") else f", after cd {shlex.quote(str(folder))}"),
        ":",
    )
    _list(
        {
            "python main.py": "the app; leave it running",
            "newt serve": "newt, in a second terminal",
            "newt chat assistant/ana": "talk to it, in a third",
            "newt check": "if anything does not work",
        }
    )
    say(f"\nThe console will be at http://127.0.0.1:{port}/console, and takes NEWT_TOKEN from .env.")


def _free_port(first: int, other: int | None) -> int:
    for port in range(first, first + 100):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            if port != other:
                return port
    raise Invalid(f"no port near {first} is free. Give --port and --app-port")


def _list(items: dict[str, str]) -> None:
    rows = columns(max(map(len, items)))
    for name, remark in items.items():
        rows.add_row(Text(name, "cyan"), Text(remark, "dim"))
    console().print(Padding(rows, (0, 0, 0, 2), expand=False))
