"""`SessionFiles` reads a session's files for one turn, and puts their data into that turn's model calls."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from newt_runner.files.converted import Converted, Wanted
from newt_runner.files.converter import Converter
from newtapi.content import Text
from newtapi.files import File
from newtcore.codec import encode, excerpt
from newtcore.errors import Invalid, OverBudget, Overflow, Rejected, Unavailable
from newtcore.files.naming import is_media
from newtcore.ports.model import ModelListener, ModelReply, ModelRequest, Models
from newtcore.ports.tools import Attachment
from newtcore.prompt.layers import Prompt, Shared
from newtcore.prompt.messages import Media, Message
from newtcore.turn.journal import FileRead
from newtcore.turn.machine import Turn
from newtinfra.settings import Settings
from newtinfra.settings.routes import Route, transcription_alias

log = logging.getLogger(__name__)

# In base64 this stays under the 20 MB that Gemini allows a request, which is the least among the hosts.
_TURN_BYTES = 16 << 20
_TURN_MEDIA = 20
_RECORDING_BYTES = 20 << 20  # In base64 this fits the default limit on requests between services.
_LEAST_CHARS = 2000

Transcribe = Callable[[ModelRequest], Awaitable[ModelReply]]


@dataclass
class SessionFiles:
    """This wraps the `Models` port to add files' data to each call, since journals and history hold none."""

    converter: Converter
    models: Models
    settings: Settings
    session_id: int
    turn: Turn

    @property
    def _routes(self) -> list[Route]:
        model = self.settings.models.get(self.turn.prefix.bootstrap.model)
        return [self.settings.routes[name] for name in model.chain] if model else []

    async def _converted(self, file: File) -> Converted:
        edge = min((route.image_edge for route in self._routes), default=Wanted().image_edge)
        wanted = Wanted(edge, _RECORDING_BYTES, self.turn.prefix.options.result_chars + 1)
        return await self.converter.convert(self.session_id, file.id, wanted)

    async def read(self, file: File, transcribe: Transcribe) -> FileRead:
        """Read the file for the model. A bad file gives a `problem`, and an outage raises `Unavailable`."""
        converted = await self._converted(file)
        media_type, size, native = converted.media_type, len(converted.data), self.turn.files.native
        read = FileRead(
            file.id, self._start_of(converted.text), problem=converted.problem, note=converted.note
        )
        # The file has text but is labelled as media, so `grep` would skip it.
        if converted.text and is_media(file):
            await self.converter.store.correct_type(self.session_id, file.id, media_type or "text/plain")
        if guess := converted.guessed_encoding:
            doubt = f"[Its encoding was guessed to be {guess}, so signs outside ASCII may be wrong]"
            read = replace(read, text=f"{read.text}\n{doubt}")
        del converted  # A recording may wait long for its transcription, and should not be in memory then.
        accepted = any(route.takes(media_type) for route in self._routes)
        fits = len(native) < _TURN_MEDIA and 0 < size <= _TURN_BYTES - sum(r.bytes for _, r in native)
        if media_type.startswith("image/"):
            why = "this turn holds too many files" if accepted and not fits else "this model takes no images"
            read = replace(read, problem=why)
        elif media_type.startswith("audio/"):
            read = await self._transcribed(Media(file, media_type, "", size), transcribe)
        return replace(read, media_type=media_type, bytes=size) if accepted and fits else read

    def _start_of(self, text: str) -> str:
        """Return the start of a file's text. A turn's files share the length limit of one tool result."""
        most = self.turn.prefix.options.result_chars
        room = min(max(most // len(self.turn.files.all), _LEAST_CHARS), most)
        if len(text) <= room:
            return text
        start = text[: text.rfind("\n", 0, room) + 1 or room]
        following = max(start.count("\n") + 1, 2)
        ways = {"read_file": f"read on with read_file and offset={following}", "grep": "search with grep"}
        advice = ", or ".join(way for tool, way in ways.items() if tool in self.turn.prefix.builtin_names)
        return f"{start}\n[cut: {advice or 'the rest cannot be shown'}]"

    async def _transcribed(self, media: Media, transcribe: Transcribe) -> FileRead:
        store, agent, file = self.converter.store, self.turn.prefix.agent, media.file
        if (transcript := await store.transcript(self.session_id, file.id)) is None:
            if not media.bytes:
                return FileRead(file.id, problem="the recording is too long")
            if (route := self.settings.agents[agent].transcription) is None:
                return FileRead(file.id, problem="this model takes no audio of this kind")
            prompt = Prompt(encode(Shared("", ())), "", (), (Message("user", (), media=media),))
            asked = ModelRequest(agent, self.turn.session, transcription_alias(route), prompt, 1)
            try:
                reply = await transcribe(replace(asked, lane=self.turn.lane))
            except OverBudget as error:
                if error.exceeds_cap:  # No wait would help, and the session's later events would wait too.
                    return FileRead(file.id, problem="the recording is too long for the budget")
                raise  # The turn waits, and loses nothing.
            except (Unavailable, Rejected, Overflow, Invalid) as error:
                log.warning("a recording was not transcribed: %s", error.unquoted)
                return FileRead(file.id, problem="the recording could not be transcribed")
            transcript = " ".join(w for part in reply.parts if type(part) is Text for w in part.text.split())
            await store.save_transcript(self.session_id, file.id, transcript)
        limit = self.turn.prefix.options.result_chars
        return FileRead(file.id, transcript=excerpt(transcript, limit) or "(no speech)")

    async def complete(self, request: ModelRequest, listener: ModelListener) -> ModelReply:
        scratch = request.prompt.scratch
        if not (size := sum(message.media.bytes for message in scratch if message.media)):
            return await self.models.complete(request, listener)
        async with self.converter.room_for(size):
            filled = tuple([await self._filled(message) for message in scratch])
            prompt = replace(request.prompt, scratch=filled)
            return await self.models.complete(replace(request, prompt=prompt), listener)

    async def _filled(self, message: Message) -> Message:
        if (media := message.media) is None:
            return message
        converted = await self._converted(media.file)
        media = replace(media, media_type=converted.media_type, data=converted.data)
        return replace(message, media=replace(media, pages=converted.pages, text_bytes=converted.text_bytes))

    # Tools use the methods below.

    async def find(self, file_id: str) -> File | None:
        return await self.converter.store.find(self.session_id, file_id)

    async def listed(self) -> Sequence[File]:
        return await self.converter.store.listed(self.session_id)

    async def text(self, file: File) -> str | None:
        """Return the file's whole text, or None if it has none. Raise `Invalid` if it cannot be read."""
        converted = await self.converter.convert(self.session_id, file.id, Wanted())
        if converted.problem and not converted.media_type:
            raise Invalid(f"the file could not be read: {converted.problem}")
        return converted.text or None

    async def keep(self, attachments: Sequence[Attachment], kept: bool) -> tuple[File, ...]:
        """Store the files of a tool's result. The call has run, so a failure here must not repeat it."""
        files = []
        try:
            for each in attachments:
                saved = await self.converter.store.save_result(
                    self.session_id, each.name, each.media_type, each.data, kept
                )
                files.append(saved)
        except Unavailable as error:
            log.warning("a file in a tool's result is lost: %s", error.unquoted)
        return tuple(files)
