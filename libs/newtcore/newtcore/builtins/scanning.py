"""Searches go through pages in slices of about a millisecond, so that none blocks other sessions.

The model writes the patterns. RE2 matches in time proportional to the pattern's size times the text's,
and releases the GIL meanwhile, so a slice for which that product is large goes to a thread.
"""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from functools import partial
from typing import Any

import re2

from newtcore.builtins.base import Scope, T
from newtcore.errors import Invalid

_SLICE_CHARS = 16_000
_ITEM_CHARS = 100  # Handling one item costs about as much as scanning this many characters.
_MAX_STEPS_ON_LOOP = 500_000

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False  # RE2 would print the pattern.
_OPTIONS.never_capture = True
_OPTIONS.max_mem = 256 << 10  # This bounds the compiled pattern, and so the time of one match.


def slices(items: Iterable[T], text: Callable[[T], str]) -> Iterator[list[T]]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        if (size := size + len(text(item)) + _ITEM_CHARS) >= _SLICE_CHARS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def chunks(content: str, limit: int) -> Iterator[tuple[int, str]]:
    """Cut a page into chunks of whole lines, and yield each with the number of lines before it.

    A line of more than `limit` characters counts as several, so that `read_file` can reach all of it.
    """
    start = before = 0
    while True:
        end = (
            content.rfind("\n", start, start + min(limit, _SLICE_CHARS)) + 1
            or content.find("\n", start, start + limit) + 1
            or start + limit
        )
        yield before, content[start:end]
        if end >= len(content):
            return
        start, before = end, before + (content.count("\n", start, end) or 1)


def lines(chunk: str) -> list[str]:
    return chunk.removesuffix("\n").split("\n") if chunk else []


def compile_pattern(pattern: str) -> Any:
    try:
        return re2.compile(pattern.encode(), _OPTIONS)
    except re2.error as error:
        raise Invalid(f"the pattern is not valid: {error.args[0].decode(errors='replace')}") from error


async def matches(
    scope: Scope, regex: Any, items: Iterable[T], text: Callable[[T], str]
) -> AsyncIterator[list[tuple[T, int]]]:
    """For each slice of the items, yield those that match, each with the byte at which its match starts."""

    def search(encoded: list[tuple[T, bytes]]) -> list[tuple[T, int]]:
        return [(item, found.start()) for item, data in encoded if (found := regex.search(data))]

    for batch in slices(items, text):
        encoded = [(item, text(item).encode()) for item in batch]
        steps = regex.programsize * sum(len(data) for _, data in encoded)
        yield await scope.compute(partial(search, encoded), in_thread=steps > _MAX_STEPS_ON_LOOP)
