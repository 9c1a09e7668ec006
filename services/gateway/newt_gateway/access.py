"""Check who is calling: an application with its agent's token, or a browser with a session token.

A session token is `st.SESSION_ID.EXPIRY.SIGNATURE`. Nothing is stored for it, so any gateway accepts it. Its
signature depends on the agent token that requested it, so retiring that agent token revokes it. Deleting the
session revokes it too, since a session's id is never reused.
"""

import hmac
import json
import math
import re
import time
from base64 import urlsafe_b64encode
from datetime import UTC, datetime
from hashlib import sha256
from typing import NamedTuple

from newt_gateway.allowances import Allowances
from newt_gateway.errors import Unauthorized
from newt_gateway.names import SessionName
from newt_gateway.store import SessionStore
from newtapi.responses import SessionToken
from newtinfra.settings import Settings, secret

_SESSION_TOKEN = re.compile(rb"st\.(\d{1,18})\.(\d{1,12})\.[\w-]{43}")


class Browser(NamedTuple):
    """This stands for a browser that has shown a valid session token."""

    session_id: int
    expires: int  # This is in Unix time.

    def check_time(self) -> None:
        if time.time() >= self.expires:
            raise Unauthorized("the session token has expired")


class Access:
    def __init__(
        self, settings: Settings, store: SessionStore, token_secret: bytes, allowances: Allowances
    ) -> None:
        self._allowances = allowances
        self._store = store
        self._secret = token_secret
        self._digests: dict[str, list[bytes]] = {}
        for name, agent in settings.agents.items():
            variables = {"token_env": agent.token_env, "previous_token_env": agent.previous_token_env}
            self._digests[name] = [
                _digest(secret(variable, f"agents.{name}.{key}").encode())
                for key, variable in variables.items()
                if variable
            ]

    def check(self, agent: str, token: bytes) -> None:
        """Raise `Unauthorized` unless this is the agent's own token."""
        given = _digest(token)
        if not any(hmac.compare_digest(given, known) for known in self._digests.get(agent, ())):
            raise Unauthorized("the bearer token is missing, or is not valid for this agent")

    async def identify(self, session: SessionName, token: bytes) -> Browser | None:
        """Check the token. Return the browser that holds it, or None for the agent's own token.

        The signature is checked first, so a forged token costs no query.
        """
        if not (parts := _SESSION_TOKEN.fullmatch(token)):
            self.check(session.agent, token)
            return None
        browser = Browser(int(parts[1]), int(parts[2]))
        signed = (self._sign(digest, session, browser) for digest in self._digests.get(session.agent, ()))
        if not any(hmac.compare_digest(token, each) for each in signed):
            raise Unauthorized("the session token is not valid for this session")
        # Check the expiry first, so that an expired token cannot use up the session's rate limit.
        browser.check_time()
        self._allowances.count_request(browser.session_id)
        await self.confirm(session, browser)
        return browser

    async def confirm(self, session: SessionName, browser: Browser) -> None:
        head = (await self._store.heads([session])).get(session)
        if head is None or head.session_id != browser.session_id:
            raise Unauthorized("the session token's session was deleted")

    def mint(self, token: bytes, session: SessionName, session_id: int, seconds: int) -> SessionToken:
        browser = Browser(session_id, math.ceil(time.time()) + seconds)
        signed = self._sign(_digest(token), session, browser)
        return SessionToken(signed.decode(), datetime.fromtimestamp(browser.expires, UTC))

    def _sign(self, digest: bytes, session: SessionName, browser: Browser) -> bytes:
        signature = hmac.digest(self._secret + digest, json.dumps([*session, *browser]).encode(), "sha256")
        return b"st.%d.%d.%b" % (*browser, urlsafe_b64encode(signature).rstrip(b"="))


def _digest(token: bytes) -> bytes:
    """Hash a token, so that the time that a comparison takes does not reveal even its length."""
    return sha256(token).digest()


def is_session_token(token: bytes) -> bool:
    return _SESSION_TOKEN.fullmatch(token) is not None


def bearer(authorization: bytes) -> bytes:
    scheme, _, token = authorization.partition(b" ")
    return token.strip() if scheme.lower() == b"bearer" else b""
