"""These functions give a file its id and a safe name, and describe it to the model."""

import mimetypes
import re
import unicodedata

from newtapi.files import FILE_ID, File

UNKNOWN_TYPE = "application/octet-stream"

_MEDIA_TYPE = re.compile(r"[a-z0-9][a-z0-9!#$&^_.+-]{0,63}/[a-z0-9][a-z0-9!#$&^_.+-]{0,126}")
_PATH = re.compile(rf"files/({FILE_ID.pattern})(/.*)?")
_NAME_CHARS = 100

# These find, in a block of history, the `marker` of any file and that of a file which is not media.
# Older markers end with a sentence about `read_file`.
ANY_MARKER = re.compile(rb"\[file: files/")
DOCUMENT_MARKER = re.compile(rb"\[file: files/[^][]* \((?!image/|audio/)[^ ()]+\)(\. read_file shows it)?]")


def file_id(sha256: bytes) -> str:
    return f"file_{sha256[:8].hex()}"


def id_in(path: str) -> str | None:
    """Return the id of the file that a path names. A model may misspell the rest of the path."""
    return found[1] if (found := _PATH.fullmatch(path)) else None


def plain_type(content_type: str) -> str:
    """Return the media type without its parameters, in a form that is safe in a header and a prompt."""
    given = content_type.partition(";")[0].strip().lower()
    return given if _MEDIA_TYPE.fullmatch(given) else UNKNOWN_TYPE


def plain_name(name: str, media_type: str) -> str:
    """Return a name that is one segment of a path, and that is safe inside the line that `marker` writes."""
    last = unicodedata.normalize("NFC", re.split(r"[/\\]", name)[-1])[-_NAME_CHARS:]
    kept = "".join(char if char.isprintable() and char not in "[]<>" else "_" for char in last).strip(" .")
    return kept or f"file{mimetypes.guess_extension(media_type) or ''}"


def is_media(file: File) -> bool:
    """Return True if the file's type is that of a photo or a recording, which has no lines to search."""
    return file.media_type.startswith(("image/", "audio/")) and not file.media_type.endswith("+xml")


def marker(file: File, transcript: str = "") -> str:
    """Return the line that stands for a file in prompts and in history.

    It names no tool, since an agent may lack `read_file` now or later, and history is never rewritten.
    """
    line = f"[file: {file.path} ({file.media_type})]"
    return f"{line} Transcript: {transcript}" if transcript else line
