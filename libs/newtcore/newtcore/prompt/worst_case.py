"""A budget reserves the most tokens that a host could bill for a prompt. This module computes that bound.

A prompt never has more tokens than its stored JSON has bytes: each token takes at least one byte, and the
JSON's syntax is longer than what a host puts around a message. That bound is about four times too high, so it
is used only for the parts of the prompt that the host has not counted in an earlier call.
"""

from collections.abc import Iterable, Sequence
from hashlib import sha256

from msgspec.structs import replace

from newtcore.codec import encode
from newtcore.prompt.layers import Prompt
from newtcore.prompt.messages import Media, Message
from newtcore.prompt.shortening import without_reasoning
from newtcore.session.state import PromptCount

_ADDED_BY_HOSTS = 512  # Hosts add text of their own, such as instructions for using tools.
_MOST_FOR_AN_IMAGE = 50_000  # gpt-4o-mini bills the most, which is 48,169 tokens for eight tiles.
# Hosts also show the model each page of a PDF as a picture. Only gpt-4o-mini bills more than this for a page.
_MOST_FOR_A_PAGE = 8000
# An earlier count is raised by a third, since a host may change its template or tokenizer without notice.
_GROWTH = 4 / 3
# A count that implies longer tokens than this is ignored: the host has probably left out part of the prompt.
_MOST_BYTES_IN_A_TOKEN = 12
# A count is raised to at least one token per this many bytes, since some hosts do not count cached tokens.
_BYTES_IN_A_LONG_TOKEN = 5
_DIGEST_BYTES = 9
_COUNTS_KEPT = 2  # A session keeps this many counts for each of its last few routes.
_ROUTES_KEPT = 3


class PromptSize:
    """This gives an upper bound on one prompt's tokens, for a chain of these models."""

    def __init__(self, prompt: Prompt, models: Sequence[str]) -> None:
        frozen = ((prompt.shared,), (prompt.system_suffix.encode(),), prompt.history)
        layers = [[(piece, len(piece)) for piece in layer] for layer in frozen]
        layers.append([_piece(message, models) for message in prompt.scratch])
        self._starts = [_starts(layer) for layer in layers]
        self._text_bytes = sum(len(data) for layer in layers for data, _ in layer)
        scratch = encode([replace(message, media=None) for message in prompt.scratch])
        media = sum(_media_tokens(message.media, models) for message in prompt.scratch if message.media)
        text = sum(len(piece) for layer in frozen for piece in layer) + len(scratch)
        self._by_bytes = text + media + _ADDED_BY_HOSTS

    def most_tokens(self, counts: Iterable[PromptCount] = ()) -> int:
        """Return the tightest upper bound on the prompt's tokens.

        `counts` must come from the route to be called.
        """
        return min([self._by_bytes, *map(self._given, counts)])

    def _given(self, count: PromptCount) -> int:
        """Bound the prompt's tokens, using `count` for the parts that it covered and bytes for the rest."""
        held = sum(starts.get(layer, 0) for starts, layer in zip(self._starts, count.layers, strict=True))
        return int(count.tokens * _GROWTH) + self._by_bytes - held

    def counted(self, counter: bytes, tokens: int) -> PromptCount | None:
        """Return what to remember of the host's count for this prompt, or None if it is not credible."""
        if tokens * _MOST_BYTES_IN_A_TOKEN < self._text_bytes:
            return None
        tokens = max(tokens, self._text_bytes // _BYTES_IN_A_LONG_TOKEN)
        return PromptCount(counter, tokens, tuple(next(reversed(starts)) for starts in self._starts))


def counts_to_keep(earlier: Sequence[PromptCount], of_turn: Sequence[PromptCount]) -> tuple[PromptCount, ...]:
    """Return the counts that later turns can use, oldest first.

    Only a turn's first count on each route is kept, since it includes the least scratch. An earlier turn's
    count is kept too: if this turn began with a large message, this turn's count would make the next one
    reserve for that message twice.
    """
    firsts = {count.counter: count for count in reversed(of_turn)}
    by_route: dict[bytes, list[PromptCount]] = {}
    for count in (*earlier, *firsts.values()):
        by_route[count.counter] = [*by_route.pop(count.counter, ()), count][-_COUNTS_KEPT:]
    return tuple(count for counts in [*by_route.values()][-_ROUTES_KEPT:] for count in counts)


def short_digest(data: bytes) -> bytes:
    return sha256(data).digest()[:_DIGEST_BYTES]


def _starts(pieces: Iterable[tuple[bytes, int]]) -> dict[bytes, int]:
    """Map the digest of the first n pieces, for each n, to the most tokens that those pieces can have."""
    running, bound = sha256(), 0
    starts = {running.digest()[:_DIGEST_BYTES]: 0}
    for data, tokens in pieces:
        running.update(data)
        starts[running.digest()[:_DIGEST_BYTES]] = (bound := bound + tokens)
    return starts


def _piece(message: Message, models: Sequence[str]) -> tuple[bytes, int]:
    """Return the bytes that identify a message, and the most tokens that it can have.

    Both leave out reasoning, because a host may bill it in one call and not in another.
    """
    text = encode(replace(without_reasoning(message), media=None))
    if (media := message.media) is None:
        return text, len(text)
    named = encode(replace(media, data=str(len(media.data))))
    return text + named, len(text) + _media_tokens(media, models)


def _media_tokens(media: Media, models: Sequence[str]) -> int:
    """Bound a file's tokens.

    Hosts bill media by pixels, pages or seconds, but a route may be sent the file's text instead.
    """
    instead = len(media.text.encode())
    if media.media_type.startswith("audio/"):  # The leanest codecs use 20 bytes for one token of audio.
        return media.bytes // 8 + instead
    if media.media_type.startswith("image/"):
        return _MOST_FOR_AN_IMAGE + instead
    page = _MOST_FOR_AN_IMAGE if any("4o-mini" in model for model in models) else _MOST_FOR_A_PAGE
    return max(media.pages * page + media.text_bytes, instead)
