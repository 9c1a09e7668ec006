"""One authenticated request, read into the use cases' types."""

import codecs
import json
from typing import TypeVar
from urllib.parse import unquote

import msgspec
from starlette.requests import Request

from newt_gateway.access import Access, bearer
from newt_gateway.errors import TooLarge
from newt_gateway.names import SessionName, check_storable, session_name
from newtcore.codec import decode, nested_deeper
from newtcore.errors import Invalid
from newtinfra.settings.tables import Limits

T = TypeVar("T")

_NAME_FIELDS = ("id", "into")


class Call:
    def __init__(self, request: Request, access: Access, limits: Limits) -> None:
        self.request = request
        self._limits = limits
        self.agent = self.segment("agent")
        self.token = bearer(request.headers.get("authorization", "").encode("latin-1"))
        access.check(self.agent, self.token)

    @property
    def session(self) -> SessionName:
        return session_name(self.agent, self.segment("key"))

    def segment(self, name: str) -> str:
        """Bytes that are not UTF-8 become lone surrogates, which no name may hold."""
        return unquote(self.request.path_params[name], errors="surrogateescape")

    def query(self, kind: type[T]) -> T:
        return convert(dict(self.request.query_params), kind, "bad query")

    async def body(self, kind: type[T]) -> T:
        data = (await self._read()).removeprefix(codecs.BOM_UTF8) or b"{}"
        if nested_deeper(data, self._limits.json_depth):
            raise Invalid(f"the body is nested more than {self._limits.json_depth} deep (limits.json_depth)")
        try:
            value = decode(data, kind)
        except Invalid as error:
            shaped = isinstance(error.__cause__, msgspec.ValidationError)
            raise Invalid(f"{'bad body' if shaped else 'the body must be JSON in UTF-8'}: {error}") from None
        for field in _NAME_FIELDS:
            if "\ufffd" in getattr(value, field, ""):  # the caller's own, or the mark of a repair?
                check_storable(json.loads(data, parse_int=str)[field], f"`{field}`")
        return value

    async def _read(self) -> bytes:
        self._check_size(int(self.request.headers.get("content-length", 0)))
        data = bytearray()
        async for chunk in self.request.stream():
            data += chunk
            self._check_size(len(data))
        return bytes(data)

    def _check_size(self, size: int) -> None:
        if size > self._limits.request_bytes:
            raise TooLarge(
                f"the body is larger than {self._limits.request_bytes} bytes (limits.request_bytes)"
            )


def convert(fields: dict[str, str], kind: type[T], complaint: str) -> T:
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"{complaint}: {error}") from None
