// Lists the webhooks that the app has not accepted yet. They go in order, so the first holds up the rest.

import { action, ask, toast } from "./controls.js";
import { h } from "./dom.js";
import { plural, time } from "./format.js";
import { pagedList } from "./paged.js";
import { prose } from "./text.js";

const NONE = { webhooks: [], next: null };

/** `any()` says whether the session has undelivered webhooks. If not, no request is made. */
export function webhookList(session, any) {
  async function retry() {
    const { retried } = await session.post(["webhooks", "retry"]).finally(session.refresh);
    toast(retried ? "Sending it again." : "It is being sent already.");
  }

  function drop({ id }) {
    const body = h("p", null, "The application will never hear of this turn. The next webhook is then sent.");
    const remove = () => session.delete(["webhooks", id]).finally(session.refresh);
    ask("Drop this webhook?", body, "Drop", remove, ".danger");
  }

  function draw(webhook) {
    const { outcome, event_ids: events, attempts, last_error: error, retry_at: due } = webhook;
    const state = due
      ? [plural(attempts, "attempt"), " · next at ", time(due)]
      : "Waiting for an earlier one";
    const id = h("code.clip.grow", { title: "The turn's id" }, webhook.turn);
    return h(
      "li.card.stack",
      null,
      h(
        "div",
        null,
        h("div.clip", null, h("b", null, `Turn ${outcome}`), ` for ${events.join(", ")}`),
        h("small", null, state),
      ),
      error && h("div.banner.bad", null, prose(error)),
      h(
        "div.line",
        null,
        id,
        error && action("Send now", retry),
        action("Drop", () => drop(webhook)),
      ),
    );
  }

  const fetchPage = (page) => (any() ? session.get(["webhooks"], page) : NONE);
  return pagedList({
    title: "Undelivered webhooks",
    name: "webhooks",
    fetchPage,
    keyOf: ({ id }) => id,
    draw,
  });
}
