"""Check the images, documents and audio in a request as real hosts do."""

import re
from base64 import b64decode
from collections.abc import Collection
from hashlib import sha256

from newtkit.scripted.rules import PromptReader, Refusal, require
from newtkit.scripted.seen import Block, Media

IMAGES = ("image/jpeg", "image/png", "image/webp", "image/gif")
PDF = ("application/pdf",)
SIGNATURES = {
    "image/jpeg": rb"\xff\xd8\xff",
    "image/png": rb"\x89PNG",
    "image/webp": rb"RIFF....WEBP",
    "image/gif": rb"GIF8",
    "application/pdf": rb"%PDF-",
    "audio/mpeg": rb"ID3|\xff[\xe0-\xff]",
    "audio/wav": rb"RIFF....WAVE",
    "audio/ogg": rb"OggS",
    "audio/mp4": rb"....ftyp",
    "audio/webm": rb"\x1aE\xdf\xa3",
    "audio/flac": rb"fLaC",
}
_IMAGE_BYTES = 5 << 20  # This is Anthropic's limit, which counts base64.
_FILE_TOKENS = 1000  # Every file counts as this many tokens, whatever its size.


def take_url(reader: PromptReader, url: str, allowed: Collection[str], ttl: int = 0) -> None:
    head, _, data = url.partition(";base64,")
    require(head.startswith("data:") and data, "Expected a base64-encoded data URL.")
    take(reader, head.removeprefix("data:"), data, allowed, ttl)


def take(reader: PromptReader, media_type: str, encoded: str, allowed: Collection[str], ttl: int = 0) -> None:
    """Add a file to the user's message, or raise `Refusal`."""
    require(media_type in allowed, f"Unsupported MIME type '{media_type}'.")
    require(media_type.startswith(tuple(reader.rules.media)), f"This model does not support {media_type}.")
    require(media_type not in IMAGES or len(encoded) <= _IMAGE_BYTES, "The image exceeds 5 MB maximum.")
    try:
        data = b64decode(encoded, validate=True)
    except ValueError:
        raise Refusal("The file's data is not valid base64.") from None
    require(re.match(SIGNATURES[media_type], data, re.DOTALL), f"The data does not match {media_type}.")
    require(media_type not in PDF or b"/Encrypt" not in data, "The PDF specified is password protected.")
    reader.message("user").media.append(Media(media_type, data))
    blocks = reader.seen.blocks
    stand_in = sha256(data).digest() * (_FILE_TOKENS * 4 // 32)
    blocks.append(Block(stand_in, ttl, blocks[-1].step + 1 if blocks else 0))
