"""`glob` lists the pages whose path matches a pattern."""

import heapq
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Annotated

import re2
from msgspec import Meta

from newtcore.builtins.base import Builtin, Scope
from newtcore.builtins.scanning import compile_pattern, matches, slices
from newtcore.turn.journal import Returned

_TOKEN = re.compile(r"\*\*/|\*\*|\[!?[^\]]+\]|\{[^{}]*\}|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Glob(Builtin, frozen=True):
    tool = "glob"
    description = "List the workspace's paths that match. * stays within a folder, and ** lists all."

    pattern: Annotated[str, Meta(min_length=1, max_length=1000)]

    async def run(self, call_id: str, scope: Scope) -> Returned:
        limit, text = scope.turn.prefix.options.result_chars, ""
        files = [file.path for file in await scope.files.listed()]
        every_path = chain(await scope.pages(()), files)
        for paths in slices(await matching_paths(scope, every_path, self.pattern), str):
            text += await scope.compute(partial("\n".join, paths)) + "\n"
            if len(text) > limit + 1:
                whole = text[: text.rfind("\n", 0, limit) + 1 or limit]
                return Returned(call_id, "ok", f"{whole}[cut: there are more pages. Narrow the pattern]")
        return Returned(call_id, "ok", text[:-1] or "No page matches.")


async def matching_paths(scope: Scope, paths: Iterable[str], pattern: str) -> Iterator[str]:
    """Return the matching paths in order.

    They are sorted in slices and then merged, because one large sort would block the event loop.
    """
    regex = await scope.compute(lambda: compile_pattern(rf"(?s)\A{_regex(pattern)}\z"))
    found = matches(scope, regex, await scope.compute(lambda: list(paths)), str)
    return heapq.merge(*[sorted(path for path, _ in some) async for some in found])


def _regex(pattern: str) -> str:
    def translate(token: str) -> str:
        if token in _WILDCARDS:
            return _WILDCARDS[token]
        if len(token) == 1:
            return str(re2.escape(token))
        if token.startswith("{"):
            return f"(?:{'|'.join(map(_regex, token[1:-1].split(',')))})"
        return f"[^/{token[2:]}" if token.startswith("[!") else token

    return "".join(map(translate, _TOKEN.findall(pattern)))
