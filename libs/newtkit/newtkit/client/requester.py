"""Send HTTP requests to one agent's part of the API, and decode the responses."""

from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from newtkit.client.errors import ApiError, refusal, unreachable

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
        self.http = http
        self.url = url
        self.headers = {"authorization": f"Bearer {token}"}

    async def send(self, method: str, path: str, body: dict[str, Any] | None = None, **query: Any) -> bytes:
        """Make one request. Fields that are None are left out, so that newt's defaults apply."""
        content = None if body is None else msgspec.json.encode(_given(body))
        return await self._request(method, path, content, "application/json", query)

    async def upload(self, path: str, kind: type[T], data: bytes, media_type: str, /, **query: Any) -> T:
        return _decode(await self._request("POST", path, data, media_type, query), kind)

    async def _request(
        self, method: str, path: str, content: bytes | None, media_type: str, query: dict[str, Any]
    ) -> bytes:
        try:
            response = await self.http.request(
                method,
                self.url + path,
                params=_given(query),
                content=content,
                headers=self.headers | {"content-type": media_type},
                follow_redirects=False,
            )
        except httpx.TransportError as error:
            raise unreachable(error) from error
        if not response.is_success:
            raise refusal(response)
        return response.content

    async def get(self, path: str, kind: type[T], /, **query: Any) -> T:
        return _decode(await self.send("GET", path, **query), kind)

    async def post(self, path: str, kind: type[T], /, **body: Any) -> T:
        return _decode(await self.send("POST", path, body), kind)

    async def put(self, path: str, kind: type[T], /, **body: Any) -> T:
        return _decode(await self.send("PUT", path, body), kind)

    async def stream(self, path: str) -> AsyncGenerator[bytes, None]:
        try:
            async with self.http.stream(
                "GET", self.url + path, headers=self.headers, follow_redirects=False
            ) as response:
                if not response.is_success:
                    await response.aread()
                    raise refusal(response)
                async for chunk in response.aiter_bytes():
                    yield chunk
        except httpx.TransportError as error:
            raise unreachable(error) from error

    async def pages(self, path: str, kind: type[T], /, **query: Any) -> AsyncIterator[T]:
        """Yield the items of every page of a list. A page holds them under the last word of the path."""
        cursor = None
        while True:
            page = await self.get(path, dict[str, Any], cursor=cursor, **query)
            for item in page[path.rpartition("/")[2]]:
                yield msgspec.convert(item, kind)
            if (cursor := page["next"]) is None:
                return


def _decode(content: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(content, type=kind)
    except msgspec.DecodeError as error:
        raise ApiError(200, f"the answer is not one of newt's: {error}") from error
