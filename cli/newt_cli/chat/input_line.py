"""Read a line from the terminal without blocking the event loop, while other output appears above it."""

import asyncio
import readline
import sys
import termios
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from newtcore.codec import clean
from newtinfra.logs import printable


class InputLine:
    def __init__(self, text: str) -> None:
        self._text = text
        self._asking = False

    def __enter__(self) -> Self:
        self._modes = termios.tcgetattr(sys.stdin)
        return self

    def __exit__(self, *error: object) -> None:
        # After Ctrl-C readline is still waiting, with the terminal's echo turned off.
        with suppress(termios.error, OSError):
            termios.tcsetattr(sys.stdin, termios.TCSANOW, self._modes)
            print(flush=True)

    async def ask(self) -> str | None:
        """Read one line, or return None at the end of input."""
        loop = asyncio.get_running_loop()
        typed: asyncio.Queue[str | None] = asyncio.Queue()

        def read() -> None:
            try:
                line = clean(input(self._text)).strip()
            except UnicodeError:
                line = ""
                print("That was not UTF-8 text.")
            except (EOFError, OSError):
                line = None
            with suppress(RuntimeError):  # The event loop may have closed by now.
                loop.call_soon_threadsafe(typed.put_nowait, line)

        self._asking = True
        # The loop's executor will not do, because Python waits for its threads at exit.
        threading.Thread(target=read, daemon=True).start()
        try:
            return await typed.get()
        finally:
            self._asking = False

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Take the prompt off the screen, then put it back with what has been typed so far."""
        if self._asking:
            print("\r\x1b[K", end="", flush=True)
        yield
        if self._asking:
            print(self._text + printable(readline.get_line_buffer()), end="", flush=True)
