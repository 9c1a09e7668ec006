"""A budget reserves the most tokens that a host could bill for a prompt. This module computes that bound.

No tokenizer makes more than one token of a byte, and the stored JSON outweighs a message's framing. That
bound is about four times too high, so it is used only for what the host has not counted before.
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
_MOST_FOR_A_PAGE = 8000  # Hosts show a page as a picture too. Only gpt-4o-mini bills more for one.
# A count may grow by a third, since a host may change a model's template or tokenizer without notice.
_GROWTH = 4 / 3
_MOST_BYTES_IN_A_TOKEN = 12  # A host that reports fewer tokens has probably left some of the prompt out.
# No count is trusted below a token for this many bytes, since some hosts leave out what they had cached.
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
        """Return the lowest bound that these counts allow. They must be from the route in question."""
        return min([self._by_bytes, *map(self._given, counts)])

    def _given(self, count: PromptCount) -> int:
        """Bound the prompt's tokens: by an earlier count for what it repeats, and by bytes for the rest."""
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

    A turn's first count is its best, since it holds the least scratch. The one before it is kept too: if this
    turn began with a large message, its count would make the next turn reserve for that message twice.
    """
    firsts = {count.counter: count for count in reversed(of_turn)}
    by_route: dict[bytes, list[PromptCount]] = {}
    for count in (*earlier, *firsts.values()):
        by_route[count.counter] = [*by_route.pop(count.counter, ()), count][-_COUNTS_KEPT:]
    return tuple(count for counts in [*by_route.values()][-_ROUTES_KEPT:] for count in counts)


def short_digest(data: bytes) -> bytes:
    return sha256(data).digest()[:_DIGEST_BYTES]


def _starts(pieces: Iterable[tuple[bytes, int]]) -> dict[bytes, int]:
    """Return the digest of each run of pieces from the first on, with the bound for that run."""
    running, bound = sha256(), 0
    starts = {running.digest()[:_DIGEST_BYTES]: 0}
    for data, tokens in pieces:
        running.update(data)
        starts[running.digest()[:_DIGEST_BYTES]] = (bound := bound + tokens)
    return starts


def _piece(message: Message, models: Sequence[str]) -> tuple[bytes, int]:
    """Reasoning is not part of a piece. A host may count it in one call although it did not in the last."""
    text = encode(replace(without_reasoning(message), media=None))
    if (media := message.media) is None:
        return text, len(text)
    named = encode(replace(media, data=str(len(media.data))))
    return text + named, len(text) + _media_tokens(media, models)


def _media_tokens(media: Media, models: Sequence[str]) -> int:
    """Bound the tokens of a file. Hosts bill media by pixels, pages and seconds, or get its text instead."""
    instead = len(media.text.encode())
    if media.media_type.startswith("audio/"):  # The leanest codecs use 20 bytes for one token of audio.
        return media.bytes // 8 + instead
    if media.media_type.startswith("image/"):
        return _MOST_FOR_AN_IMAGE + instead
    page = _MOST_FOR_AN_IMAGE if any("4o-mini" in model for model in models) else _MOST_FOR_A_PAGE
    return max(media.pages * page + media.text_bytes, instead)
