"""Run one service for `newt serve --split`, as `python -m newt_cli.serve.child SERVICE DESCRIPTOR`.

The descriptor is a socket. The parent writes the settings to it, so a restarted child has the same settings
as the others even if the file has changed. The child answers with one line: READY, or why it cannot start.
"""

import socket
import sys
from contextlib import suppress
from typing import cast

import msgspec

from newt_cli.errors import explain
from newt_cli.serve.environment import Service
from newt_cli.serve.lifetime import run
from newt_cli.serve.shapes import open_service
from newtinfra.settings import Settings

READY = b"ready\n"


def main() -> None:
    service, parent = cast(Service, sys.argv[1]), socket.socket(fileno=int(sys.argv[2]))
    parent.set_inheritable(False)
    settings = msgspec.json.decode(parent.makefile("rb").readline(), type=Settings)

    def answer(line: bytes) -> None:
        # If the parent has stopped waiting for the answer, it will stop this process with a signal.
        with parent, suppress(ConnectionError):
            parent.sendall(line)

    try:
        run(service, settings.log, open_service(service, settings), lambda: answer(READY))
    except Exception as error:
        reason = explain(error)
        if reason is None or parent.fileno() < 0:
            raise
        answer(reason.encode())
        sys.exit(1)


if __name__ == "__main__":
    main()
