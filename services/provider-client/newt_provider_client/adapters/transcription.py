"""Transcribe a recording through the protocol `openai-transcription`.

A transcription is a model call whose prompt is one recording. So it shares the slots, retries, cooldowns
and telemetry of every other call.
"""

import asyncio
from base64 import b64decode
from collections.abc import AsyncIterator
from math import ceil

import aiohttp

from newt_provider_client.adapters.credentials import open_credentials
from newt_provider_client.adapters.http import (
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
from newt_provider_client.wire.dialect import openai_path
from newt_provider_client.wire.errors import from_response
from newtapi.content import Text
from newtapi.records import Usage
from newtcore.codec import Value, decode, encode
from newtcore.errors import Invalid
from newtcore.ports.model import ModelListener, ModelReply, ModelRequest
from newtinfra.prices import TOKENS_IN_AN_HOUR
from newtinfra.proxies import proxy_for
from newtinfra.settings.routes import MEDIA_KINDS, Route

_PATH = "/audio/transcriptions"
_ANSWER_BYTES = 4 << 20


class _Billed(Value, frozen=True):
    """OpenAI reports tokens or `seconds`, depending on the model. Mistral has other names for them."""

    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    prompt_audio_seconds: float | None = None


class _Answer(Value, frozen=True):
    text: str
    usage: _Billed | None = None
    duration: float | str | None = None  # Some hosts write these seconds as text.


def _usage(answer: _Answer) -> Usage | None:
    billed = answer.usage or _Billed()
    duration = answer.duration if isinstance(answer.duration, float) else None
    if seconds := billed.seconds or billed.prompt_audio_seconds or duration:
        return Usage(ceil(seconds * TOKENS_IN_AN_HOUR / 3600))
    if tokens := billed.input_tokens or billed.prompt_tokens:
        return Usage(tokens, output_tokens=billed.output_tokens or billed.completion_tokens)
    return None


class TranscriptionHost:
    def __init__(self, http: Http, name: str, route: Route) -> None:
        self.owner = name
        self.model = route.model
        self._http = http
        self._route = route
        self._url = endpoint(
            route.base_url,
            lambda base: openai_path(base.removesuffix(_PATH), _PATH),
            f"routes.{name}.base_url",
        )
        self._timeout = aiohttp.ClientTimeout(connect=route.connect_seconds)
        self._headers = {header.lower(): value for header, value in route.headers.items()}
        self._credentials = open_credentials(name, route, self._url)

    async def attempt(self, request: ModelRequest, listener: ModelListener, again: bool) -> ModelReply:
        form = self._form(request)()
        body = await form.as_bytes()
        with watched(body) as stream:
            return await self._post(body, form.content_type, stream, again)

    async def _post(self, form: bytes, kind: str, stream: AsyncIterator[bytes], again: bool) -> ModelReply:
        auth = None
        try:
            async with asyncio.timeout(self._route.first_byte_seconds):
                auth = await self._credentials.headers(form)
                async with (self._http.fresh if again else self._http.pooled).post(
                    self._url,
                    data=stream,
                    headers=self._headers | auth | {"content-type": kind, "content-length": str(len(form))},
                    proxy=proxy_for(self._url),
                    allow_redirects=False,
                    timeout=self._timeout,
                ) as response:
                    body = await read_up_to(response, _ANSWER_BYTES)
            if response.status != 200:
                failure = from_response(response.status, response.headers, body)
                said = quoted(str(failure), *(value.removeprefix("Bearer ") for value in auth.values()))
                raise Failure(failure.cause, said, failure.wait, failure.status, refused(response.status))
            answer = decode(body, _Answer)
        except aiohttp.ClientError as error:
            raise Failure(
                "transient", describe(error), 0 if dropped(error) else None, free=unsent(error)
            ) from None
        except TimeoutError:
            raise Failure("transient", "timed out (first_byte_seconds)", 0, free=auth is None) from None
        except Invalid:
            raise Failure("garbled", "the answer is not a transcript") from None
        reported = _usage(answer)
        # Without reported usage, estimate it: people say about 1,000 characters a minute.
        usage = reported or Usage(len(answer.text))
        parts = (Text(answer.text),) if answer.text.strip() else ()
        return ModelReply(parts, usage=usage, route=self.owner, model=self.model, estimated=not reported)

    def _form(self, request: ModelRequest) -> aiohttp.FormData:
        media = request.prompt.scratch[-1].media
        assert media is not None
        form = aiohttp.FormData()
        # Groq reports no usage, and gives the recording's length only in the longer answer.
        shape = "verbose_json" if self._route.host == "groq" else "json"
        fields = {"model": self.model, "response_format": shape} | self._route.extra_body
        for name, value in fields.items():
            form.add_field(name, value if isinstance(value, str) else encode(value).decode())
        # Hosts go by the extension, which a phone's own name for the file may lack or have wrong.
        name = f"audio.{MEDIA_KINDS[media.media_type]}"
        form.add_field("file", b64decode(media.data), filename=name, content_type=media.media_type)
        return form
