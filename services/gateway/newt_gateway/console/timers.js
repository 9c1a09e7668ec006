// Lists a session's timers, soonest first.

import { action, ask } from "./controls.js";
import { badge, h } from "./dom.js";
import { time } from "./format.js";
import { everyItem, pagedList, pageOf } from "./paged.js";
import { json, prose } from "./text.js";

/**
 * `drawEvent` draws a timer without a name, which is a plain event. No request is made unless `any()` is
 * true.
 */
export function timerList(session, any, drawEvent) {
  let all = [];

  // The API lists events in the order that they came, so all are read before any is shown.
  async function fetchPage(page) {
    if (!page.cursor) {
      const events = any() ? await everyItem(session, "events", { state: "scheduled" }) : [];
      const named = events.some((event) => event.timer) ? await everyItem(session, "timers") : [];
      const due = (timer) => Date.parse(timer.next_at ?? timer.deliver_at);
      all = [...named, ...events.filter((event) => !event.timer)].sort((a, b) => due(a) - due(b));
    }
    return pageOf(all, "timers", page);
  }

  function drawNamed({ name, text, next_at: due, cron, timezone, meta, by_agent: own }) {
    const remove = () => session.delete(["timers", name]).finally(session.refresh);
    const body = [prose(text), h("small", null, "It will not fire again. This cannot be undone.")];
    return h(
      "li.card.stack",
      null,
      h("div.line", null, h("b.grow", null, time(due)), own && badge("plain", "set by the agent")),
      cron && h("small", null, "Repeats by ", h("code", null, cron), ` in ${timezone}`),
      prose(text),
      meta !== null && json(meta),
      h(
        "div.line",
        null,
        h("code.clip.grow", { title: "The timer's name" }, name),
        action("Remove", () => ask("Remove this timer?", body, "Remove", remove, ".danger")),
      ),
    );
  }

  return pagedList({
    title: "Timers",
    name: "timers",
    fetchPage,
    keyOf: (timer) => timer.name ?? timer.inbox_id,
    draw: (timer) => (timer.name ? drawNamed(timer) : drawEvent(timer)),
    empty: "None are set.",
  });
}
