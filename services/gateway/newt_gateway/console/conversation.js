// Draws the end of a session's history, and the events that are not in it yet.

import { action } from "./controls.js";
import { fill, h, note, sync } from "./dom.js";
import { plural } from "./format.js";
import { eventBubble, message } from "./messages.js";

const PAGE = 50;
const KEPT = 200; // Only this many entries are kept for a reader who stays at the end.
const PENDING_SHOWN = 20;

export function conversation(session, openings, ...below) {
  const endings = new Map(); // This maps each turn that did not complete to the text that says so.
  let turnsRead = 0; // The session had this many turns when `endings` was last updated.
  let olderTurns = null; // This is the cursor for reading older turns.
  let entries = []; // The entries are consecutive, and end with the newest.
  const earlier = action("Show earlier messages", loadEarlier, ".quiet");
  const [history, pending] = [h("ol.history"), h("ol.pending")];
  const [above, unseen] = [h("div.foot", null, note("Loading…")), h("div.foot")];
  const column = h("div.column", null, above, history, pending, unseen, below);
  // The log is laid out in reverse, so scrollTop counts from the end and the view stays there as text
  // arrives.
  const element = h("div.conversation", { role: "log", "aria-label": "Conversation", tabindex: 0 }, column);

  const range = async (from, to) =>
    from < to ? (await session.get(["history"], { after: from - 1, limit: to - from })).entries : [];

  async function readEndings(query) {
    const { turns, next } = await session.get(["turns"], query);
    for (const { turn, outcome, error } of turns) {
      if (outcome === "cancelled") endings.set(turn, "This turn was cancelled.");
      if (outcome === "failed") endings.set(turn, `This turn failed: ${error}`);
    }
    return next;
  }

  /** Returns the function that draws what it fetched. */
  async function fetch(status) {
    const { history_entries: total = 0, pending_events: held = 0, dead_events: dead = 0 } = status ?? {};
    const end = (entries.at(-1)?.seq ?? -1) + 1;
    const from = Math.max(end, total - PAGE);
    const turns = status?.turns ?? 0;
    const [added, waiting, older] = await Promise.all([
      range(from, total),
      held ? session.get(["events"], { limit: PENDING_SHOWN }) : { events: [] },
      // Read a few extra turns, since more may have ended after the status was read.
      turns > turnsRead ? readEndings({ limit: Math.min(turns - turnsRead + 5, PAGE) }) : null,
    ]);
    return () => {
      if (!turnsRead || turns - turnsRead > PAGE) olderTurns = older;
      turnsRead = turns;
      openings.noteEntries(added);
      entries = from === end ? [...entries, ...added] : added;
      if (added.length && element.scrollTop > -1) entries = entries.slice(-KEPT);
      draw(!held && !dead);
      const rows = waiting.events.map((event) => ({ ...event, remark: remarkOn(event, status) }));
      const drawEvent = (event) =>
        h("li", null, eventBubble(session, event, event.text, "user", event.remark));
      sync(pending, rows, (event) => event.inbox_id, drawEvent);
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
    if (olderTurns !== null) olderTurns = await readEndings({ cursor: olderTurns, limit: PAGE });
    openings.noteEntries(older);
    if (entries[0].seq === first) entries = [...older, ...entries];
    draw();
  }

  function draw(idle) {
    const rows = entries.map((entry, index) => {
      const next = entries[index + 1];
      return {
        ...entry,
        results: resultsIn(next),
        ending: next?.turn !== entry.turn && endings.get(entry.turn),
      };
    });
    sync(
      history,
      rows,
      (row) => row.seq,
      (row) => message(session, row),
    );
    if (!entries[0]?.seq)
      fill(above, idle && !entries.length && note("No messages yet. Send the first one below."));
    else if (!earlier.isConnected) fill(above, earlier);
  }

  return {
    element,
    fetch,
    toEnd: () => element.scrollTo(0, 0),
    has: (turn) => entries.some((entry) => entry.turn === turn),
    entries: () => entries,
  };
}

function resultsIn(next) {
  const results = next?.entry.parts.filter((part) => part.type === "tool_result") ?? [];
  return Object.fromEntries(results.map((result) => [result.call_id, result]));
}

function remarkOn(event, status) {
  if (event.taken) return status.retry_at ? "waiting for the next try" : "being answered";
  return status.paused ? "held" : "pending";
}
