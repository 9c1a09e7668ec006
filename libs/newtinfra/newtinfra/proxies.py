"""This module chooses the HTTP proxy for a URL, from `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.

aiohttp's `trust_env` would also send loopback calls to the proxy, add passwords from `~/.netrc`, and read
the environment on a thread for every request.
"""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.request import getproxies, proxy_bypass

from aiohttp import ClientHandlerType, ClientMiddlewareType, ClientRequest, ClientResponse
from yarl import URL

from newtinfra.settings import Settings, SettingsError


def proxy_for(address: str | URL) -> URL | None:
    url, proxies = URL(address), getproxies()
    if url.scheme not in proxies or _goes_direct(url, proxies.get("no", "")):
        return None
    named = proxies[url.scheme]
    with suppress(ValueError):
        proxy = URL(named if "://" in named else f"http://{named}")
        if proxy.host and proxy.scheme in ("http", "https"):
            return proxy
    # The error does not quote the value, because it may hold a password.
    raise SettingsError(f"{url.scheme.upper()}_PROXY: expected an http:// or https:// URL")


def app_proxy_for(settings: Settings, address: str) -> URL | None:
    """Return the proxy for an app's address. This is for clients that cannot use `app_middlewares`."""
    return proxy_for(address) if settings.network.proxy_apps else None


def app_middlewares(settings: Settings) -> tuple[ClientMiddlewareType, ...]:
    """Return the aiohttp middlewares for a client that calls apps, MCP servers or webhooks."""
    if not settings.network.proxy_apps:
        return ()
    for scheme in ("http", "https"):
        proxy_for(f"{scheme}://app.invalid")  # A faulty variable then fails at start, and not in a call.
    return (_use_proxy,)


async def _use_proxy(request: ClientRequest, handler: ClientHandlerType) -> ClientResponse:
    request.update_proxy(proxy_for(request.url), None, None)
    return await handler(request)


def _goes_direct(url: URL, no_proxy: str) -> bool:
    host = (url.host or "").rstrip(".")
    if f".{host}".endswith(".localhost") or proxy_bypass(f"{host}:{url.port}"):
        return True
    try:
        address = ip_address(host)
    except ValueError:
        return False
    for entry in no_proxy.split(","):
        with suppress(ValueError):
            if address in ip_network(entry.strip(), strict=False):
                return True
    return address.is_loopback or address.is_unspecified
