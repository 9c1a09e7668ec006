"""`read_file` reads a page or one of the session's files, whole or by lines."""

import heapq
from collections.abc import Iterable
from functools import partial
from itertools import pairwise
from typing import Annotated, ClassVar

from msgspec import Meta

from newtapi.context import PageRead
from newtcore.builtins.base import Builtin, Scope
from newtcore.builtins.scanning import chunks, lines, slices
from newtcore.errors import Invalid
from newtcore.files.naming import id_in
from newtcore.prompt.layers import ToolDefinition
from newtcore.turn.journal import Returned

_PATH_CHARS = 200  # To suggest paths like a missing one, only this many characters are compared.


class ReadFile(Builtin, frozen=True):
    tool = "read_file"
    description = (
        "Read a file, or a page of your workspace: the application's current state for this person. "
        "Reads are forgotten when the turn ends, so read again. Find paths with glob or grep."
    )

    path: str
    offset: Annotated[int, Meta(ge=0, description="First line, from 1.")] = 1
    limit: Annotated[int, Meta(ge=1, description="Number of lines.")] | None = None

    # A session whose only files are photos and recordings gets this definition, which costs fewer tokens.
    for_media: ClassVar = ToolDefinition(
        tool,
        "Show a file again.",
        {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
    )

    async def run(self, call_id: str, scope: Scope) -> Returned:
        if (file_id := id_in(self.path)) and (file := await scope.files.find(file_id)):
            by_lines = self.offset > 1 or self.limit is not None or file.media_type.startswith("text/")
            if by_lines and (whole := await scope.files.text(file)):
                return Returned(call_id, "ok", await self._read(scope, whole))
            return Returned(call_id, "ok", "The file follows.", files=(file,))
        pages = await scope.pages([self.path])
        if (page := pages.get(self.path)) is None:
            raise Invalid(await _not_found(scope, self.path[:_PATH_CHARS], pages))
        text = await self._read(scope, page.content)
        return Returned(call_id, "ok", text, reads=(PageRead(page.path, page.version),))

    async def _read(self, scope: Scope, content: str) -> str:
        room = scope.turn.prefix.options.result_chars
        if self.offset <= 1 and self.limit is None and len(content) <= room:
            return content or "(the page is empty)"
        start = end = max(self.offset - 1, 0)
        text, total = "", 0
        for before, chunk in chunks(content, room):
            found = await scope.compute(partial(lines, chunk))
            total = before + len(found)
            # Once a line does not fit, `end` stops advancing, and later chunks only add to the total.
            while before <= end < total and end - start != self.limit:
                line = found[end - before] + "\n" * (end + 1 < total or chunk.endswith("\n"))
                if len(text) + len(line) > room:
                    break
                text += line
                end += 1
        if start >= max(total, 1):
            raise Invalid(f"the page has only {total} lines")
        if end < total:
            text = text.removesuffix("\n")
            text += f"\n[cut: lines {start + 1} to {end} of {total}. Read on with offset={end + 1}]"
        return text


async def _not_found(scope: Scope, path: str, paths: Iterable[str]) -> str:
    wanted = set(pairwise(path.casefold()))

    def distance(other: str) -> tuple[int, str]:
        return len(wanted.symmetric_difference(pairwise(other[:_PATH_CHARS].casefold()))), other

    nearest: list[str] = []
    for batch in slices(await scope.compute(lambda: list(paths)), str):
        nearest = await scope.compute(partial(heapq.nsmallest, 5, nearest + batch, key=distance))
    hint = f"Nearest: {', '.join(other[:1000] for other in nearest)}" if nearest else "There are no pages"
    return f"there is no page {path!r}. {hint}"
