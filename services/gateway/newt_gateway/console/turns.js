// Lists the turns that have ended, newest first.

import { childList } from "./children.js";
import { action } from "./controls.js";
import { badge, fill, h, note, sync } from "./dom.js";
import { askToFork } from "./fork.js";
import { duration, time, tokens } from "./format.js";
import { textOf, wordsOf } from "./messages.js";
import { pagedList } from "./paged.js";
import { sourceLink } from "./route.js";
import { prose } from "./text.js";
import { timeline } from "./timeline.js";

const NONE = { turns: [], next: null };
const OPEN_AT_FIRST = 3;

export function turnList(session, openings, shownEntries) {
  let status = null;
  let newest = [];

  async function fetchPage(query) {
    const page = status ? await session.get(["turns"], query) : NONE;
    if (status) await openings.learn(page.turns, status);
    if (query.cursor === undefined) newest = page.turns.slice(0, OPEN_AT_FIRST);
    return page;
  }

  function draw(turn) {
    const title = turn.compaction ? "Compaction" : openings.of(turn)?.words || "(Its message is not kept)";
    const summary = h(
      "summary",
      null,
      h(
        "span.line",
        null,
        h("b.clip.grow", null, title),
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
      timeline(turn, openings.of(turn)?.at),
      h("div.line.end", null, h("code.clip.grow", { title: "The turn's id" }, turn.turn), fork),
    ].filter(Boolean);
  }

  const empty = "No turn has ended here yet.";
  const list = pagedList({
    title: "Turns",
    name: "turns",
    fetchPage,
    keyOf: (turn) => turn.turn,
    draw,
    empty,
    size: 20,
  });

  const children = childList(session, () => status);
  const [source, copied] = [h("div"), h("ul.rows")];
  const inherited = h("section", { "aria-label": "Before the fork", hidden: true }, source, copied);

  /** A fork has its source's history but not its records, so these turns are drawn from history alone. */
  function showInherited() {
    inherited.hidden = !status?.forked_from;
    if (inherited.hidden) return;
    const where = sourceLink(session.agent, status);
    fill(source, h("h3", null, "Before the fork"), note("The timelines of these turns are in ", where, "."));
    const older = shownEntries().filter(({ event }) => Date.parse(event?.at) < Date.parse(status.created_at));
    const firsts = older.filter((entry, index) => entry.turn !== older[index - 1]?.turn);
    sync(copied, firsts.reverse(), (entry) => entry.turn, drawCopied);
  }

  function drawCopied({ turn, entry, event, files }) {
    const title = wordsOf({ ...event, files }, textOf(entry)) || files[0].name;
    const about = h(
      "div.grow",
      null,
      h("b.clip.block", null, title.slice(0, 200)),
      h("small", null, time(event.at)),
    );
    return h(
      "li.card.line",
      null,
      about,
      action("Fork from here", () => askToFork(session, turn), ".quiet"),
    );
  }

  function show(newest) {
    status = newest;
    showInherited();
    return Promise.all([list.reload(), children.reload()]);
  }

  list.element.classList.add("own");
  return { show, element: h("div.scroll.turns", null, children.element, list.element, inherited) };
}

const outcome = (turn) =>
  turn.outcome !== "completed" && badge(turn.outcome === "failed" ? "bad" : "warn", turn.outcome);
