// Finds the text and the time of the event that began each turn, since a turn's record has only its id.

import { textOf, wordsOf } from "./messages.js";

const PAGE = 200;
const MAX_PAGES = 20;

export function openings(session) {
  const known = new Map(); // This is keyed by event id, and holds null for an event that is gone.
  const note = (event, text, at) => {
    const words = wordsOf(event, text) || event.files?.[0]?.name || "";
    known.set(event.id, { words: words.slice(0, 200), at });
  };

  function noteEntries(entries) {
    for (const { event, entry, files } of entries) {
      if (event && entry.role === "user") note({ ...event, files }, textOf(entry), event.at);
    }
  }

  /** Looks up the events that the conversation has not shown, in the inbox or further back in history. */
  async function learn(turns, status) {
    const missing = () => turns.filter(({ event_ids: [id] }) => id !== undefined && !known.has(id));
    for (const state of ["dead", "pending"]) {
      if (!missing().length || !status[`${state}_events`]) continue;
      const { events } = await session.get(["events"], { state, limit: 1000 });
      for (const event of events) note(event, event.text, event.deliver_at ?? event.received_at);
    }
    // Only a turn that did not fail is sure to be in history.
    let [to, pages] = [status.history_entries, MAX_PAGES];
    for (; to > 0 && pages-- && missing().some((turn) => turn.outcome !== "failed"); to -= PAGE) {
      const from = Math.max(0, to - PAGE);
      noteEntries((await session.get(["history"], { after: from - 1, limit: to - from })).entries);
    }
    for (const turn of missing()) known.set(turn.event_ids[0], null);
  }

  return { noteEntries, learn, of: (turn) => known.get(turn.event_ids[0]) };
}
