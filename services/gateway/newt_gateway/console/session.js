// Draws the open session. It shows what the API returns, and a frame of the feed makes it ask again.

import { approvalList } from "./approvals.js";
import { composerFor } from "./composer.js";
import { failure } from "./controls.js";
import { conversation } from "./conversation.js";
import { fill, h } from "./dom.js";
import { follow } from "./feed.js";
import { inbox } from "./inbox.js";
import { liveTurn } from "./live-turn.js";
import { openings } from "./openings.js";
import { coalesced, poll } from "./pace.js";
import { panes } from "./panes.js";
import { historySearch } from "./search.js";
import { sessionHeader } from "./session-header.js";
import { turnList } from "./turns.js";

// The page also polls, because a pause, a withdrawal or a message from staff sends no frame.
const POLL_MS = 5000;
const REPLAYED_FRAMES = 200; // The feed starts this far back, to pick up a turn that is already running.
const NEWS = new Set([
  "received",
  "turn_started",
  "turn_steered",
  "approval_requested",
  "turn_completed",
  "turn_failed",
]);

export function sessionView(key, { api, composers, signal, onChange, reopen }) {
  const refresh = coalesced(update);
  const session = { key, refresh, ...api.at("sessions", key) };
  const header = sessionHeader(session);
  const live = liveTurn();
  const approvals = approvalList(session);
  const opened = openings(session);
  const talk = conversation(session, opened, live.element, approvals.element);
  const turns = turnList(session, opened, talk.entries);
  const events = inbox(session);
  const chat = [talk.element, composerFor(session, composers, () => refresh().then(talk.toEnd))];
  const body = panes({
    Conversation: chat,
    Turns: turns.element,
    Inbox: events.element,
    Search: historySearch(session),
  });
  const trouble = h("div");
  let shown; // The page shows this status. It is undefined at first, and null while there is no such session.

  async function update() {
    if (signal.aborted) return;
    try {
      const before = live.state();
      const status = await session
        .get([])
        .catch((error) => (error.status === 404 ? null : Promise.reject(error)));
      if (signal.aborted) return;
      // The session was deleted.
      if (shown && shown.created_at !== status?.created_at) return (onChange(), reopen());
      if (JSON.stringify(status) !== JSON.stringify(shown)) await show(status);
      else await showUncounted(status);
      body.element.hidden = false;
      // A failed turn leaves no history, so its frames go once a status newer than its end is shown.
      const now = live.state();
      const ended = now.turn === before.turn && ((before.over && now.over) || !status?.running);
      if (ended || talk.has(now.turn)) live.clear();
      fill(trouble);
    } catch (error) {
      // If nothing has loaded, hide the panes, or they would say "Loading…" for ever.
      body.element.hidden = shown === undefined;
      fill(trouble, failure(error, refresh));
    }
  }

  async function show(status) {
    // Fetch both before drawing either, so that a reply never shows twice or not at all.
    const draws = await Promise.all([talk.fetch(status), approvals.fetch(status)]);
    for (const draw of draws) draw();
    header.show(status);
    const stuck = status ? status.dead_events + (status.webhook_error ? status.undelivered_webhooks : 0) : 0;
    body.count("Inbox", stuck + (status?.scheduled_events ?? 0), stuck > 0);
    if (shown === undefined) listen(status);
    else onChange();
    shown = status;
    await Promise.all([turns.show(status), events.show(status)]);
  }

  /** Reloads what can change while the status does not: a webhook's attempts and a child's questions. */
  async function showUncounted(status) {
    if (status?.undelivered_webhooks) await events.reloadWebhooks();
    if (status?.running_children) (await approvals.fetch(status))();
  }

  function listen(status) {
    const newest = status?.live_seq ?? 0;
    const cursor = status?.running ? Math.max(0, newest - REPLAYED_FRAMES) : newest;
    follow(api, key, cursor, {
      signal,
      onFrame(frame) {
        if (!talk.has(frame.turn)) live.take(frame);
        if (NEWS.has(frame.type)) refresh();
      },
      onConnection(open) {
        header.connection(open);
        refresh();
      },
    });
  }

  refresh();
  poll(refresh, POLL_MS, signal);
  return h("div.session", null, header.element, trouble, body.element);
}
