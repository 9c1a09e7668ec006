"""Compress the journal and stored frames, which are most of what a turn writes to Postgres's log.

Postgres's own compression skips rows under 2 kB, and leaves larger rows about 50% bigger than this does.
"""

import zstandard

from newtcore.storage import Unreadable

_SMALL_BYTES = 256  # Less than this hardly shrinks.
# These two reuse their buffers between calls, so only the event loop's thread may use them.
_compressor = zstandard.ZstdCompressor(level=1)
_decompressor = zstandard.ZstdDecompressor()


def compress(document: bytes) -> bytes:
    return document if len(document) < _SMALL_BYTES else _compressor.compress(document)


def decompress(stored: bytes) -> bytes:
    """Return a stored value's JSON. A value without Zstandard's header is plain JSON already."""
    if not stored.startswith(zstandard.FRAME_HEADER):
        return stored
    try:
        return _decompressor.decompress(stored)
    except zstandard.ZstdError:
        raise Unreadable("a compressed row is damaged") from None
