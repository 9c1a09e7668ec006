// Lists a session's dead events, timers, pending events and webhooks, with the actions for each.

import { action, ask, toast } from "./controls.js";
import { badge, h } from "./dom.js";
import { time } from "./format.js";
import { fileList } from "./files.js";
import { wordsOf } from "./messages.js";
import { pagedList } from "./paged.js";
import { json, prose } from "./text.js";
import { timerList } from "./timers.js";
import { webhookList } from "./webhooks.js";

const NONE = { events: [], next: null };
const STATES = {
  dead: ["Dead events", "None. An event ends up here when its turn fails for good."],
  pending: ["Pending events", "Nothing is waiting."],
};

export function inbox(session) {
  let status = null;

  async function retry(event) {
    await session.post(["events", event.id, "retry"]).finally(session.refresh);
    toast("The event is queued again.");
  }

  function withdraw(event) {
    const body = [
      prose(wordsOf(event, event.text)),
      h("small", null, "The agent will never see it. This cannot be undone."),
    ];
    const remove = () => session.delete(["events", event.id]).finally(session.refresh);
    ask("Withdraw this event?", body, "Withdraw", remove, ".danger");
  }

  const draw = (event) =>
    h(
      "li.card.stack",
      null,
      h(
        "div.line",
        null,
        h("b.grow", null, time(event.deliver_at ?? event.received_at)),
        event.by_agent && badge("plain", "set by the agent"),
        event.taken && badge("good", "being answered"),
        event.kind === "signal" && badge("plain", "signal"),
      ),
      prose(wordsOf(event, event.text)),
      fileList(session, event.files),
      event.meta !== null && json(event.meta),
      event.error && h("div.banner.bad", null, prose(event.error)),
      h(
        "div.line",
        null,
        h("code.clip.grow", { title: "The event's id" }, event.id),
        event.state === "dead" && action("Retry", () => retry(event)),
        !event.taken && action("Withdraw", () => withdraw(event)),
      ),
    );

  const [dead, pending] = Object.entries(STATES).map(([state, [title, empty]]) => {
    const fetchPage = (page) =>
      status?.[`${state}_events`] ? session.get(["events"], { ...page, state }) : NONE;
    return pagedList({ title, name: "events", fetchPage, keyOf: (event) => event.inbox_id, draw, empty });
  });
  const webhooks = webhookList(session, () => status?.undelivered_webhooks);
  const lists = [webhooks, dead, timerList(session, () => status?.scheduled_events, draw), pending];

  function show(newest) {
    status = newest;
    return Promise.all(lists.map((list) => list.reload()));
  }

  return {
    show,
    reloadWebhooks: webhooks.reload,
    element: h(
      "div.scroll",
      null,
      lists.map((list) => list.element),
    ),
  };
}
