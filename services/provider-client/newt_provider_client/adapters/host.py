"""Send one request to a model's host, and feed the streamed answer to a reader."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import aiohttp

from newt_provider_client.adapters.credentials import open_credentials
from newt_provider_client.adapters.http import (
    ERROR_BYTES,
    Http,
    describe,
    dropped,
    endpoint,
    quoted,
    read_up_to,
    refused,
    unsent,
    watched,
)
from newt_provider_client.failure import Failure
from newt_provider_client.wire.dialect import Dialect
from newt_provider_client.wire.errors import from_response
from newt_provider_client.wire.reader import NOT_A_STREAM, Reader, SentRequest
from newtcore.ports.model import ModelListener, ModelReply, ModelRequest
from newtinfra.proxies import proxy_for
from newtinfra.settings.routes import Route
from newtinfra.settings.tables import Limits

LINGER_SECONDS = 0.1
_WRONG_PLACE = (301, 302, 303, 307, 308, 404, 405)


class HttpHost:
    def __init__(self, http: Http, name: str, dialect: Dialect, limits: Limits) -> None:
        route = dialect.route
        # `owner` labels the reasoning that this route returns. It includes the model, because the route may
        # be changed to another model before a turn is recovered.
        self.owner = f"{name} {route.protocol} {route.model}"
        self.model = route.model
        self._http = http
        self._name = name
        self._dialect = dialect
        self._limits = limits
        self._url = endpoint(route.base_url, dialect.path, f"routes.{name}.base_url").update_query(
            dialect.query
        )
        self._proxy = proxy_for(self._url)
        self._timeout = aiohttp.ClientTimeout(connect=route.connect_seconds)
        self._headers = {"content-type": "application/json", **dialect.headers}
        self._headers |= {header.lower(): value for header, value in route.headers.items()}
        self._credentials = open_credentials(name, route, self._url)

    async def attempt(self, request: ModelRequest, listener: ModelListener, again: bool) -> ModelReply:
        try:
            body, names = self._dialect.render(request)
        except RecursionError:
            raise Failure("rejected", "a tool's schema has too long a chain of `$ref`", free=True) from None
        reader = self._dialect.reader(
            SentRequest(
                route=self._name,
                model=self._dialect.route.model,
                owner=self.owner,
                names=names,
                request_bytes=len(body),
                cap=self._dialect.cap(request),
                stream_text=request.stream_text,
                keep_thoughts=self._dialect.route.echo_reasoning != "none",
                limits=self._limits,
                for_an_hour=self._dialect.route.caches_for_an_hour(request.long_cache),
            ),
            listener,
        )
        try:
            if request.reserved:
                with watched(body) as stream:
                    return await self._post(body, reader, again, stream)
            return await self._post(body, reader, again)
        except Failure as failure:
            failure.usage = reader.billed()
            raise

    async def _post(
        self, body: bytes, reader: Reader, again: bool, stream: AsyncIterator[bytes] | None = None
    ) -> ModelReply:
        session = self._http.fresh if again else self._http.pooled
        watchdog = _Watchdog(self._dialect.route)
        auth: dict[str, str] = {}
        free = True
        try:
            async with watchdog.timeout:
                watchdog.check()
                auth = await self._credentials.headers(body)
                free = False
                async with session.post(
                    self._url,
                    data=stream or body,
                    headers=self._headers | auth | {"content-length": str(len(body))},
                    proxy=self._proxy,
                    allow_redirects=False,
                    timeout=self._timeout,
                ) as response:
                    free = refused(response.status)
                    await _read(response, reader, watchdog)
            return reader.finish()
        except aiohttp.ClientError as error:
            failure = Failure("transient", describe(error), 0 if dropped(error) else None)
            free = free or unsent(error)
        except TimeoutError:
            failure = Failure("transient", watchdog.reason, 0)
        except Failure as error:
            failure = Failure(error.cause, self._describe(error, auth), error.wait, error.status)
        finally:
            watchdog.stop()
        failure.free = free
        raise failure

    def _describe(self, failure: Failure, auth: dict[str, str]) -> str:
        """Hide the credentials in the host's words, and name the URL if a wrong one could be the cause."""
        message = quoted(str(failure), *(value.removeprefix("Bearer ") for value in auth.values()))
        if failure.status in _WRONG_PLACE or message == NOT_A_STREAM:
            ours, colon, theirs = message.partition(": ")
            return f"{ours} from {self._url.with_query(None)}{colon}{theirs}"
        return message


async def _read(response: aiohttp.ClientResponse, reader: Reader, watchdog: "_Watchdog") -> None:
    if response.status != 200:
        raise from_response(response.status, response.headers, await read_up_to(response, ERROR_BYTES))
    content = response.content
    while not reader.ended and (chunk := await content.readany()):
        watchdog.heard()
        reader.feed(chunk)
    watchdog.stop()
    if not content.is_eof():
        # The connection can be used again only once the body has ended, which may take another packet.
        with suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(LINGER_SECONDS):
                await content.wait_eof()


class _Watchdog:
    """This enforces the first-byte, idle and total timeouts with one timer, not a new one for each chunk."""

    def __init__(self, route: Route) -> None:
        self.timeout = asyncio.timeout(None)
        self.reason = "timed out"
        self._route = route
        self._loop = asyncio.get_running_loop()
        self._began = self._loop.time()
        self._last_heard: float | None = None
        self._timer: asyncio.TimerHandle | None = None

    def heard(self) -> None:
        self._last_heard = self._loop.time()

    def check(self) -> None:
        route, now = self._route, self._loop.time()
        if self._last_heard is None:
            quiet = (self._began + route.first_byte_seconds, "first_byte_seconds")
        else:
            quiet = (self._last_heard + route.idle_seconds, "idle_seconds")
        deadline, setting = min(quiet, (self._began + route.total_seconds, "total_seconds"))
        if now >= deadline:
            self.reason = f"timed out after {getattr(route, setting):g} s ({setting})"
            self.timeout.reschedule(now)
        else:
            self._timer = self._loop.call_at(min(deadline, now + route.idle_seconds), self.check)

    def stop(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
