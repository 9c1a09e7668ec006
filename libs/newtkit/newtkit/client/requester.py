"""Send HTTP requests to one agent's part of the API, and decode the responses."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from newtapi.responses import Error
from newtkit.client.errors import ApiError, Unreachable

T = TypeVar("T")


def segment(name: str) -> str:
    """Escape a name as one segment of a path. That includes dots, or `..` would name another path."""
    if not name:
        raise ValueError("a name or an id must not be empty")
    return quote(name, safe="").replace(".", "%2E")


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


class Requester:
    def __init__(self, http: httpx.AsyncClient, url: str, token: str) -> None:
        self._http = http
        self._url = url
        self._headers = {"authorization": f"Bearer {token}"}

    async def open(self, method: str, path: str, headers: dict[str, str], **options: Any) -> httpx.Response:
        """Return a successful response, which the caller must read and close, or raise `ApiError`."""
        request = self._http.build_request(
            method, self._url + path, headers=self._headers | headers, **options
        )
        response = await self._http.send(request, stream=True, follow_redirects=False)
        if response.is_success:
            return response
        async with aclosing(response):
            await response.aread()
        raise _refusal(response)

    async def send(self, method: str, path: str, body: dict[str, Any] | None = None, **query: Any) -> bytes:
        """Make one request. Fields that are None are left out, so that newt's defaults apply."""
        content = None if body is None else msgspec.json.encode(_given(body))
        return await self._request(method, path, content, "application/json", query)

    async def upload(self, path: str, kind: type[T], data: bytes, media_type: str, /, **query: Any) -> T:
        return _decode(await self._request("POST", path, data, media_type, query), kind)

    async def _request(
        self, method: str, path: str, content: bytes | None, media_type: str, query: dict[str, Any]
    ) -> bytes:
        headers = {"content-type": media_type}
        with _reaching_newt():
            response = await self.open(method, path, headers, params=_given(query), content=content)
            async with aclosing(response):
                return await response.aread()

    async def get(self, path: str, kind: type[T], /, **query: Any) -> T:
        return _decode(await self.send("GET", path, **query), kind)

    async def post(self, path: str, kind: type[T], /, **body: Any) -> T:
        return _decode(await self.send("POST", path, body), kind)

    async def put(self, path: str, kind: type[T], /, **body: Any) -> T:
        return _decode(await self.send("PUT", path, body), kind)

    async def stream(self, path: str) -> AsyncGenerator[bytes, None]:
        with _reaching_newt():
            async with aclosing(await self.open("GET", path, {})) as response:
                async for chunk in response.aiter_bytes():
                    yield chunk

    async def pages(self, path: str, kind: type[T], /, **query: Any) -> AsyncIterator[T]:
        """Yield the items of every page of a list. A page holds them under the last word of the path."""
        cursor = None
        while True:
            page = await self.get(path, dict[str, Any], cursor=cursor, **query)
            for item in page[path.rpartition("/")[2]]:
                yield msgspec.convert(item, kind)
            if (cursor := page["next"]) is None:
                return


@contextmanager
def _reaching_newt() -> Iterator[None]:
    try:
        yield
    except httpx.TransportError as error:
        raise Unreachable(f"newt did not answer: {str(error) or type(error).__name__}") from error


def _refusal(response: httpx.Response) -> ApiError:
    try:
        message = msgspec.json.decode(response.content, type=Error).error
    except msgspec.DecodeError:  # The body may be a proxy's own error page.
        message = response.reason_phrase
    wait = response.headers.get("retry-after", "")
    return ApiError(response.status_code, message, float(wait) if wait.isdecimal() else None)


def _decode(content: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(content, type=kind)
    except msgspec.DecodeError as error:
        raise ApiError(200, f"the answer is not one of newt's: {error}") from error
