// The turns that have ended, newest first.

import { action } from "./controls.js";
import { badge, h } from "./dom.js";
import { askToFork } from "./fork.js";
import { duration, time, tokens } from "./format.js";
import { pagedList } from "./paged.js";
import { prose } from "./text.js";
import { timeline } from "./timeline.js";

const NONE = { turns: [], next: null };
const OPEN_AT_FIRST = 3;

export function turnList(session, openingOf) {
  let exists = false;
  let newest = [];

  async function fetchPage(query) {
    const page = exists ? await session.get(["turns"], query) : NONE;
    if (query.cursor === undefined) newest = page.turns.slice(0, OPEN_AT_FIRST);
    return page;
  }

  function draw(turn) {
    const title = turn.compaction ? "Compaction" : (openingOf(turn.turn) ?? turn.event_ids.join(", "));
    const summary = h(
      "summary",
      null,
      h(
        "span.line",
        null,
        h("b.clip.grow", null, title.slice(0, 200)),
        outcome(turn),
        h("span.figure", null, duration(turn.duration_ms)),
      ),
      h("small", null, time(turn.started_at), " · ", tokens(turn.usage)),
    );
    const card = h("details.turn.card", null, summary);
    // A timeline can have hundreds of rows, so it is drawn when it is first opened.
    card.addEventListener("toggle", () => card.append(...details(turn)), { once: true });
    card.open = newest.includes(turn);
    return h("li", null, card);
  }

  function details(turn) {
    const fork =
      turn.outcome !== "failed" && action("Fork from here", () => askToFork(session, turn.turn), ".quiet");
    return [
      turn.outcome === "failed" &&
        h("div.banner.bad", null, prose(turn.error ?? ""), h("code", null, turn.code)),
      timeline(turn),
      h("div.line.end", null, h("code.clip.grow", { title: "The turn's id" }, turn.turn), fork),
    ].filter(Boolean);
  }

  const empty = "No turn has ended yet.";
  const list = pagedList({
    title: "Turns",
    name: "turns",
    fetchPage,
    keyOf: (turn) => turn.turn,
    draw,
    empty,
    size: 20,
  });

  function show(status) {
    exists = status !== null;
    list.reload();
  }

  return { show, element: h("div.scroll.turns", null, list.element) };
}

const outcome = (turn) =>
  turn.outcome !== "completed" && badge(turn.outcome === "failed" ? "bad" : "warn", turn.outcome);
