"""`grep` finds lines in the workspace's pages."""

from collections.abc import AsyncIterator
from contextlib import suppress
from operator import itemgetter
from typing import Annotated

from msgspec import Meta

from newtapi.context import Page, PageRead
from newtcore.builtins.base import Builtin, Scope
from newtcore.builtins.glob import matching_paths
from newtcore.builtins.scanning import chunks, compile_pattern, lines, matches
from newtcore.codec import excerpt
from newtcore.errors import Invalid
from newtcore.files.naming import is_media
from newtcore.turn.journal import Returned

_HIT_CHARS = 400
_FILE_CHARS = 32 << 20  # One search loads at most about this much text from uploaded files.
# A page with this version is an uploaded file, whose hits are not recorded as pages read.
_OF_A_FILE = "newt/file"


class Grep(Builtin, frozen=True):
    tool = "grep"
    description = "Search the workspace's lines by regular expression (RE2). (?i) ignores case."

    pattern: Annotated[str, Meta(min_length=1, max_length=1000)]
    glob: Annotated[str, Meta(max_length=1000, description="Only paths that match this.")] = ""

    async def run(self, call_id: str, scope: Scope) -> Returned:
        room = scope.turn.prefix.options.result_chars
        shown: list[str] = []
        reads: dict[str, PageRead] = {}
        async for page, hit in self._hits(scope, room):
            if (room := room - len(hit) - 1) < 0:
                shown.append("[cut: there are more hits. Narrow the pattern or the glob]")
                break
            shown.append(hit)
            if page.version != _OF_A_FILE:
                reads[page.path] = PageRead(page.path, page.version)
        return Returned(call_id, "ok", "\n".join(shown) or "No line matches.", reads=tuple(reads.values()))

    async def _hits(self, scope: Scope, limit: int) -> AsyncIterator[tuple[Page, str]]:
        regex = await scope.compute(lambda: compile_pattern(f"(?m){self.pattern}"))
        changing = await scope.pages(None)  # A concurrent call may add or remove pages.
        pages = await scope.compute(lambda: dict(changing))
        pages |= await self._files(scope)
        paths = await matching_paths(scope, pages, self.glob or "**")
        every_chunk = (
            (pages[path], before, chunk.replace("\r\n", "\n"))
            for path in paths
            for before, chunk in chunks(pages[path].content, limit)
        )
        # Matching a whole chunk is much faster than matching each of its lines, and rules most chunks out.
        async for candidates in matches(scope, regex, every_chunk, itemgetter(2)):
            for (page, before, chunk), _ in candidates:
                async for hits in matches(scope, regex, enumerate(lines(chunk), before + 1), itemgetter(1)):
                    for (number, line), byte in hits:
                        yield page, f"{page.path}:{number}:{_around(line, byte)}"

    async def _files(self, scope: Scope) -> dict[str, Page]:
        """Return the text files and PDFs that the glob matches, as pages."""
        listed = await scope.files.listed()
        files = {file.path: file for file in listed if not is_media(file)}
        pages, size = {}, 0
        for path in await matching_paths(scope, files, self.glob or "**") if files else ():
            if size > _FILE_CHARS:
                raise Invalid("there is too much text under files/. Narrow the glob")
            with suppress(Invalid):  # A file that cannot be read has no line to match.
                text = await scope.files.text(files[path]) or ""
                pages[path] = Page(path=path, key=(), version=_OF_A_FILE, content=text)
                size += len(text)
        return pages


def _around(line: str, byte: int) -> str:
    if len(line) <= _HIT_CHARS:
        return line
    start = max(len(line.encode()[:byte].decode(errors="ignore")) - _HIT_CHARS // 2, 0)
    return excerpt("[cut] " * bool(start) + line[start:], _HIT_CHARS)
