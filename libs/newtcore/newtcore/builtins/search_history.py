"""`search_history` finds what was said and done in the session, also before its last compaction."""

import re
from collections.abc import Sequence
from datetime import tzinfo
from functools import partial
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from newtcore.builtins.base import Builtin, Scope
from newtcore.codec import excerpt, stamp
from newtcore.prompt.layers import ToolDefinition
from newtcore.recall.found import Found
from newtcore.recall.terms import MAX_QUERY_CHARS, family, query_terms, searchable_text, similar, terms
from newtcore.turn.journal import Returned

if TYPE_CHECKING:
    from newtcore.prompt.prefix import Prefix

_HITS = 8
_AROUND = 2
_NEIGHBOUR_CHARS = 300
_PASSAGE = re.compile(r".{1,500}\S{0,40}", re.DOTALL)


class SearchHistory(Builtin, frozen=True):
    tool = "search_history"
    description = "Search this conversation's whole past by keywords, in up to 5 wordings."

    queries: Annotated[
        tuple[Annotated[str, Meta(pattern=r"\S", max_length=MAX_QUERY_CHARS)], ...],
        Meta(min_length=1, max_length=5),
    ]

    @classmethod
    def definition(cls, prefix: "Prefix") -> ToolDefinition | None:
        return None if cls.tool in prefix.tools else super().definition(prefix)

    async def run(self, call_id: str, scope: Scope) -> Returned:
        hits, entries = await scope.search_history(self.queries, _HITS, _AROUND)
        wanted = {term for query in self.queries for term in query_terms(query)}
        groups, zone = [], scope.turn.opened.choices.zone
        for run in _runs(hits, sorted(entries)):
            lines = []
            for seq in run:
                text = await scope.compute(partial(searchable_text, entries[seq].message))
                text = await _passage(scope, text, wanted) if seq in hits else excerpt(text, _NEIGHBOUR_CHARS)
                heading = _heading(entries[seq], zone)
                lines.append(f"{'*' * (seq in hits)}{heading} {text}".replace("\n", "\n  "))
            groups.append("\n".join(lines))
        if not groups:
            return Returned(
                call_id, "ok", "Nothing matches. Try other words, in the conversation's language."
            )
        text = "\n\n".join(["Past messages, best match first. A * marks a hit.", *groups])
        return Returned(call_id, "ok", excerpt(text, scope.turn.prefix.options.result_chars))


def _runs(hits: Sequence[int], seqs: Sequence[int]) -> list[list[int]]:
    """Group consecutive messages of history, and order the groups by their best hit."""
    runs: list[list[int]] = []
    for seq in seqs:
        if not runs or runs[-1][-1] != seq - 1:
            runs.append([])
        runs[-1].append(seq)
    return sorted(runs, key=lambda run: min((hits.index(seq) for seq in run if seq in hits), default=_HITS))


def _heading(entry: Found, zone: tzinfo) -> str:
    if (origin := entry.message.origin) and entry.message.role == "user":
        who = "signal from the application" if origin.kind == "signal" else "person"
    else:
        who = "you" if entry.message.role == "assistant" else "tool result"
    return f"[{stamp(entry.at, zone)}, {who}]" if entry.at else f"[{who}]"


async def _passage(scope: Scope, text: str, wanted: set[str]) -> str:
    """Return the part of a long message that holds the most of the wanted terms, with what follows it."""
    families = {family(term): term for term in wanted}

    def count(passage: str) -> int:
        found = [term for term in set(terms(passage)) if family(term) in families]
        return sum(term in wanted or similar(term, families[family(term)]) for term in found)

    most = start = 0
    for passage in _PASSAGE.finditer(text):
        if (found := await scope.compute(partial(count, passage[0]))) > most:
            most, start = found, max(passage.start() - _NEIGHBOUR_CHARS, 0)
    return "[cut] " * bool(start) + excerpt(text[start:], 1200)
