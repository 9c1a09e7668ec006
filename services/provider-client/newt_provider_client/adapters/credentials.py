"""Authenticate to a model's host, with an API key or with a cloud's credentials that renew themselves.

A cloud's library is imported only when a route needs it.
"""

import asyncio
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, Protocol

from yarl import URL

from newt_provider_client.adapters.http import header_safe
from newt_provider_client.failure import Failure
from newtinfra.settings import SettingsError, secret
from newtinfra.settings.routes import Route

Headers = dict[str, str]
_Signer = Callable[[bytes], Headers]  # A signer takes the request's body, and may block.

_TOKEN_SECONDS = 20


class Credentials(Protocol):
    async def headers(self, body: bytes) -> Headers:
        """Return the headers that authenticate this body. Raise `Failure` if there are no credentials."""


def open_credentials(name: str, route: Route, url: URL) -> Credentials:
    if route.credentials == "key":
        return _Key(route, f"routes.{name}.key_env")
    try:
        return _Cloud(route.credentials, _CLOUDS[route.credentials](name, route, url))
    except ImportError:
        raise SettingsError(
            f"routes.{name}: give it a key_env, or install newt-runtime[{route.credentials}] to use the "
            "cloud's credentials"
        ) from None


class _Key:
    def __init__(self, route: Route, setting: str) -> None:
        self._headers: Headers = {}
        if route.key_env:
            key = header_safe(secret(route.key_env, setting), setting)
            self._headers = {route.key_header.lower(): key} if route.key_header else _bearer(key)

    async def headers(self, body: bytes) -> Headers:
        return self._headers


class _Cloud:
    def __init__(self, cloud: str, sign: _Signer) -> None:
        self._cloud = cloud
        self._sign = sign
        # With one thread, many calls cause one renewal, and a renewal that hangs holds up only this route.
        self._thread = ThreadPoolExecutor(1)

    async def headers(self, body: bytes) -> Headers:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, self._sign, body)
        except Exception as error:
            # The libraries raise errors of many families, and their messages may quote a token's response.
            why = f"found no {self._cloud} credentials ({type(error).__name__})"
            raise Failure("down", why, free=True) from None


def _bearer(token: str) -> Headers:
    return {"authorization": f"Bearer {token}"}


def _aws(name: str, route: Route, url: URL) -> _Signer:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.exceptions import NoCredentialsError
    from botocore.session import Session

    session = Session()
    in_url = re.search(r"\.([a-z]+(?:-[a-z]+)+-\d+)\.", url.host or "")
    region = in_url[1] if in_url else os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if not region:
        raise SettingsError(f"routes.{name}.base_url: names no AWS region, so set AWS_REGION")
    service = "bedrock-mantle" if route.host == "bedrock-mantle" else "bedrock"

    def sign(body: bytes) -> Headers:
        if (credentials := session.get_credentials()) is None:
            raise NoCredentialsError
        request = AWSRequest("POST", str(url), data=body)
        SigV4Auth(credentials.get_frozen_credentials(), service, region).add_auth(request)
        return {header.lower(): value for header, value in request.headers.items()}

    return sign


def _google(name: str, route: Route, url: URL) -> _Signer:
    import google.auth
    from google.auth.transport.requests import Request

    @cache
    def find() -> Any:
        return google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])[0]

    def sign(body: bytes) -> Headers:
        credentials = find()
        if not credentials.valid:
            credentials.refresh(partial(Request(), timeout=_TOKEN_SECONDS))
        headers: Headers = {}
        credentials.apply(headers)
        return headers

    return sign


def _azure(name: str, route: Route, url: URL) -> _Signer:
    from azure.identity import DefaultAzureCredential, get_bearer_token_provider

    resource = "ai" if route.protocol == "anthropic-messages" else "cognitiveservices"
    # Azure Government has a domain of its own.
    domain = "azure.us" if (url.host or "").endswith(".azure.us") else "azure.com"

    @cache
    def provider() -> Callable[[], str]:
        return get_bearer_token_provider(DefaultAzureCredential(), f"https://{resource}.{domain}/.default")

    return lambda body: _bearer(provider()())


_CLOUDS = {"aws": _aws, "google": _google, "azure": _azure}
