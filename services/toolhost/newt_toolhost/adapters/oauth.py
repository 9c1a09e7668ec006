"""Get access tokens with OAuth client credentials. The SDK does the discovery, caching and renewal."""

from functools import partial

import httpx2
from mcp.client import oauth
from mcp.client.auth.extensions.client_credentials import SignedJWTParameters
from yarl import URL

from newt_toolhost.transport import Unreached
from newtinfra.settings import secret
from newtinfra.settings.agents import OAuthClient


class AccessTokens:
    def __init__(self, url: str, settings: OAuthClient, key: str, proxy: URL | None) -> None:
        client_id, client_secret, signer = settings.client_id, None, None
        if settings.private_key_env:
            signer = SignedJWTParameters(
                issuer=client_id,
                subject=client_id,
                signing_key=secret(settings.private_key_env, f"{key}.private_key_env"),
                signing_algorithm=settings.algorithm,
            ).create_assertion_provider()
        elif settings.client_secret_env:
            client_secret = secret(settings.client_secret_env, f"{key}.client_secret_env")
        client = oauth.RegisteredClient(
            issuer=settings.issuer,
            client_id=client_id,
            client_secret=client_secret,
            assertion_provider=signer,
        )
        # The issuer is fixed, so that the MCP server cannot have the secret sent anywhere else.
        server = oauth.ServerSettings(
            client=client, issuer=settings.issuer, grant=oauth.client_credentials, scopes=settings.scopes
        )
        app = oauth.OAuthApp(
            "newt",
            store=oauth.InMemoryOAuthStore(),
            server_settings={url: server},
            http_client_factory=partial(_http_client, proxy),
        )
        self._auth = app.auth(url, user_id="newt")

    async def __call__(self, rejected: str | None) -> str:
        try:
            return await self._auth.get_access_token(rejected_token=rejected)
        except oauth.OAuthError as error:  # Its message may quote the authorization server.
            raise Unreached(f"no OAuth access token ({error.reason})") from None


def _http_client(proxy: URL | None) -> httpx2.AsyncClient:
    # Without a transport of its own, the client would take a proxy from the environment, even for loopback.
    return httpx2.AsyncClient(transport=httpx2.AsyncHTTPTransport(proxy=str(proxy) if proxy else None))
