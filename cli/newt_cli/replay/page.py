"""Write a replay's report as one HTML file. It is built as a tree, so no text can become markup."""

import json
import os
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import TextIO
from xml.etree.ElementTree import Element, tostring

from newt_cli.replay.comparison import Comparison, Replayed, Side
from newt_cli.replay.screen import spent, tally
from newt_cli.terminal import count, plain
from newtcore.errors import Invalid

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def open_file(path: Path) -> TextIO:
    """Open the report for writing. A new file is private to its owner, since it holds customers' text."""
    try:
        return open(path, "w", encoding="utf-8", opener=partial(os.open, mode=0o600))
    except OSError as error:
        raise Invalid(f"cannot write {path}: {error.strerror}") from None


def render(results: Sequence[Replayed], live: bool, model: str | None) -> str:
    turns = [turn for result in results for turn in result.turns]
    title = f"{'Live replay' if live else 'Rehearsal'} of {count(len(results), 'session')}"
    head = _tag(
        "head",
        "",
        Element("meta", charset="utf-8"),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        Element("meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        _text("title", "", title),
        _text("style", "", files(__package__).joinpath("page.css").read_text("utf-8")),
    )
    totals = (
        _tag("div", "", _text("h3", "", name), _text("p", "", spent([getattr(t, name) for t in turns])))
        for name in ("then", "now")
    )
    body = _tag(
        "body",
        "",
        _text("h1", "", f"{title} on {model}" if model else title),
        _text("p", "", tally(turns)),
        _tag("div", "sides totals", *totals),
        *map(_session, sorted(results, key=_is_fine)),
    )
    return "<!doctype html>\n" + tostring(_tag("html", "", head, body), "unicode", method="html")


def _is_fine(result: Replayed) -> bool:
    return not result.error and all(turn.same for turn in result.turns)


def _session(result: Replayed) -> Element:
    fine = _is_fine(result)
    verdict = _text("span", "same" if fine else "different", tally(result.turns))
    section = _tag("details", "", _tag("summary", "", _text("b", "", result.session), verdict))
    section.extend(map(_turn, result.turns))
    if result.error:
        section.append(_text("p", "failed", f"The replay stopped early: {result.error}"))
    if not fine:
        section.set("open", "")
    return section


def _turn(turn: Comparison) -> Element:
    verdict = _text("span", "same" if turn.same else "different", turn.verdict)
    sides = _side("then", turn.then, turn.now), _side("now", turn.now, turn.then)
    return _tag(
        "section",
        "",
        _tag("h2", "", _text("b", "", f"Turn {turn.turn}"), verdict),
        *(_row(event.kind, event.shown, "event") for event in turn.events),
        _tag("div", "sides", *sides),
    )


def _side(name: str, side: Side, other: Side) -> Element:
    shared = set(_lines(other))
    rows = [_row(*line, "" if line in shared else "changed") for line in _lines(side)]
    return _tag(
        "div",
        name,
        _text("h3", "", name),
        *(rows or [_text("p", "figures", "The agent did nothing.")]),
        _text("p", "figures", spent([side])),
    )


def _lines(side: Side) -> Iterator[tuple[str, str]]:
    for call, result in side.calls:
        yield "call", f"{call.name} {json.dumps(call.arguments, ensure_ascii=False, sort_keys=True)}"
        yield "error" if result.is_error else "result", result.content
    yield from (("error", f"A call to {name} failed.") for name in side.failed_reads)
    yield from (("note", note) for note in side.notes)
    yield from (("reply", reply.text) for reply in side.replies)
    if side.record and side.outcome != "completed":
        yield side.outcome, side.record.error or ""


def _row(label: str, text: str, style: str) -> Element:
    return _tag("div", f"row {label} {style}", _text("span", "label", label), _text("span", "", text))


def _tag(name: str, style: str, *children: Element) -> Element:
    element = Element(name, {"class": style} if style else {})
    element.extend(children)
    return element


def _text(name: str, style: str, text: str) -> Element:
    element = _tag(name, style)
    element.text = plain(text).plain
    return element
