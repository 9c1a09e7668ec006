"""Who may call for an agent."""

from hashlib import sha256
from hmac import compare_digest

from newt_gateway.errors import Unauthorized
from newtinfra.settings import Settings, secret


class Access:
    def __init__(self, settings: Settings) -> None:
        self._digests: dict[str, list[bytes]] = {}
        for name, agent in settings.agents.items():
            variables = {"token_env": agent.token_env, "previous_token_env": agent.previous_token_env}
            self._digests[name] = [
                _digest(secret(variable, f"agents.{name}.{key}").encode())
                for key, variable in variables.items()
                if variable
            ]

    def check(self, agent: str, token: bytes) -> None:
        given = _digest(token)
        if not any(compare_digest(given, known) for known in self._digests.get(agent, ())):
            raise Unauthorized("the bearer token is missing, or is not valid for this agent")


def _digest(token: bytes) -> bytes:
    """Digests are compared, so that not even a token's length shows in the time taken."""
    return sha256(token).digest()


def bearer(authorization: bytes) -> bytes:
    scheme, _, token = authorization.partition(b" ")
    return token.strip() if scheme.lower() == b"bearer" else b""
