"""Bedrock and Vertex serve Claude in Anthropic's protocol, but with the model's name in the URL."""

import re
from urllib.parse import quote

import msgspec

from newt_provider_client.failure import Failure
from newt_provider_client.wire.anthropic import Anthropic
from newt_provider_client.wire.anthropic_reader import AnthropicReader
from newt_provider_client.wire.dialect import Cache
from newt_provider_client.wire.reader import EventPart, Framing
from newtcore.codec import JsonObject, encode, repair
from newtinfra.settings import SettingsError
from newtinfra.settings.routes import Route

_VERSION = "2026-10-21"  # Anthropic's SDK sends this to both clouds.


class _Chunk(EventPart):
    data: bytes = msgspec.field(name="bytes")


class _AwsEvents:
    """Bedrock frames each event in binary, and sends Anthropic's JSON inside it in base64."""

    def __init__(self) -> None:
        from botocore.eventstream import EventStreamBuffer

        self._buffer = EventStreamBuffer()

    def feed(self, chunk: bytes) -> list[bytes]:
        from botocore.eventstream import ParserError

        self._buffer.add_data(chunk)
        events = []
        try:
            for frame in self._buffer:
                if kind := frame.headers.get(":exception-type") or frame.headers.get(":error-code"):
                    message = frame.headers.get(":error-message") or frame.payload.decode(errors="replace")
                    events.append(encode({"type": "error", "error": {"type": kind, "message": message}}))
                elif frame.headers.get(":event-type") == "chunk":
                    events.append(msgspec.json.decode(frame.payload, type=_Chunk).data)
        except (ParserError, ValueError, KeyError, RecursionError):
            raise Failure("transient", "the answer is not a stream of Bedrock's events") from None
        return [repair(event) for event in events]

    def close(self) -> list[bytes]:
        return []


class _BedrockReader(AnthropicReader):
    def _framing(self) -> Framing:
        return _AwsEvents()


class BedrockClaude(Anthropic):
    headers = {}
    reader = _BedrockReader

    def __init__(self, route: Route, cache: Cache) -> None:
        try:
            _AwsEvents()  # This imports botocore now, and not in the middle of a call.
        except ImportError:
            raise SettingsError("routes: Claude on Bedrock needs newt-runtime[aws]. Install it") from None
        super().__init__(route, cache)

    def path(self, base: str) -> str:
        base = re.sub(r"(/v1)?(/model/.*)?$", "", base, count=1)
        return f"{base}/model/{quote(self.route.model, safe=':')}/invoke-with-response-stream"

    def _envelope(self) -> JsonObject:
        return {"anthropic_version": _VERSION}


class VertexClaude(Anthropic):
    headers = {}

    def path(self, base: str) -> str:
        return f"{vertex_model(base, 'anthropic', self.route.model)}:streamRawPredict"

    def _envelope(self) -> JsonObject:
        return {"anthropic_version": _VERSION, "stream": True}


def vertex_model(base: str, publisher: str, model: str) -> str:
    """Return the URL path of a model on Google's Vertex AI.

    `base` is the path of the route's `base_url`. It usually ends with the Google Cloud project and location,
    which a route with an API key may leave out.
    """
    base = re.sub(r"/publishers(/.*)?$", "", base)
    if not base or base.startswith("/projects/"):
        base = f"/v1{base}"
    return f"{base}/publishers/{publisher}/models/{quote(model, safe='@')}"
