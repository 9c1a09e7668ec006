// The end of a session's history, and the events that are not in it yet.

import { action } from "./controls.js";
import { fill, h, note, sync } from "./dom.js";
import { plural } from "./format.js";
import { bubble, message } from "./messages.js";
import { prose } from "./text.js";

const PAGE = 50;
const KEPT = 200; // entries, for a reader who stays at the end
const PENDING_SHOWN = 20;

export function conversation(session, ...below) {
  let entries = []; // consecutive, and ending with the newest
  const earlier = action("Show earlier messages", loadEarlier, ".quiet");
  const [history, pending] = [h("ol.history"), h("ol.pending")];
  const [above, unseen] = [h("div.foot", null, note("Loading…")), h("div.foot")];
  const column = h("div.column", null, above, history, pending, unseen, below);
  // Laid out in reverse, so scrollTop counts from the end and the view stays there as text arrives.
  const element = h("div.conversation", { role: "log", "aria-label": "Conversation", tabindex: 0 }, column);

  const range = async (from, to) =>
    from < to ? (await session.get(["history"], { after: from - 1, limit: to - from })).entries : [];

  /** Returns the function that draws what it fetched. */
  async function fetch(status) {
    const { history_entries: total = 0, pending_events: held = 0, dead_events: dead = 0 } = status ?? {};
    const end = (entries.at(-1)?.seq ?? -1) + 1;
    const from = Math.max(end, total - PAGE);
    const [added, waiting] = await Promise.all([
      range(from, total),
      held ? session.get(["events"], { limit: PENDING_SHOWN }) : { events: [] },
    ]);
    return () => {
      entries = from === end ? [...entries, ...added] : added;
      if (added.length && element.scrollTop > -1) entries = entries.slice(-KEPT);
      draw(!held && !dead);
      const rows = waiting.events.map((event) => ({ ...event, remark: status.paused ? "held" : "pending" }));
      sync(pending, rows, (event) => event.inbox_id, pendingEvent);
      fill(
        unseen,
        held > PENDING_SHOWN && note(`The inbox has ${plural(held - PENDING_SHOWN, "more pending event")}.`),
        dead && note(`The inbox has ${plural(dead, "dead event")}, which the agent has not answered.`),
      );
    };
  }

  async function loadEarlier() {
    const first = entries[0].seq;
    const older = await range(Math.max(0, first - PAGE), first);
    if (entries[0].seq === first) entries = [...older, ...entries];
    draw();
  }

  function draw(idle) {
    const rows = entries.map((entry, index) => ({ ...entry, results: resultsIn(entries[index + 1]) }));
    sync(history, rows, (row) => row.seq, message);
    if (!entries[0]?.seq)
      fill(above, idle && !entries.length && note("No messages yet. Send the first one below."));
    else if (!earlier.isConnected) fill(above, earlier);
  }

  return {
    element,
    fetch,
    toEnd: () => element.scrollTo(0, 0),
    has: (turn) => entries.some((entry) => entry.turn === turn),
    /** The words that started a turn, if they are on the page. */
    opening: (turn) =>
      entries.find((entry) => entry.turn === turn && entry.entry.role === "user")?.entry.parts[0]?.text,
  };
}

function resultsIn(next) {
  const results = next?.entry.parts.filter((part) => part.type === "tool_result") ?? [];
  return Object.fromEntries(results.map((result) => [result.call_id, result]));
}

const pendingEvent = ({ kind, text, remark }) =>
  h("li", null, bubble(kind === "signal" ? kind : "user", prose(text), remark));
