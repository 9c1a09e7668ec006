"""`Credentials` holds a turn's tokens for MCP servers with `auth: "session"`. They are never stored."""

import asyncio
from collections.abc import Awaitable, Callable

from newtapi.context import TurnContext


class Credentials:
    def __init__(self, ask_app: Callable[[], Awaitable[TurnContext]], tokens: dict[str, str]) -> None:
        """A recovered turn starts without `tokens`, and asks the app again when a call needs one."""
        self._ask_app = ask_app
        self._tokens = tokens
        self._asking = asyncio.Lock()

    def token(self, server: str) -> str:
        return self._tokens.get(server, "")

    async def replace(self, server: str, refused: str) -> bool:
        """Ask the app for a new token, and return True if it gave one. Its failure raises `Unavailable`."""
        async with self._asking:  # Calls that were refused together share one request.
            if self.token(server) == refused:
                self._tokens = (await self._ask_app()).credentials
        return self.token(server) not in ("", refused)
