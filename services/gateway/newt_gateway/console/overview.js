// The agent as a whole: its totals, and what can be retried over all of its sessions.

import { action, ask, failure, toast } from "./controls.js";
import { fill, h, note } from "./dom.js";
import { cachedShare, compact, plural } from "./format.js";
import { poll } from "./pace.js";

const POLL_MS = 60_000; // the totals are a sum over every session
const RETRIES = {
  events: {
    title: "Dead events",
    about: "Events whose turn failed for good. Once the cause is fixed, queue them again.",
    noun: "event",
    warning: "The agent will answer every dead event in every session, however old.",
  },
  webhooks: {
    title: "Failed webhooks",
    about: "newt keeps trying them by itself. Once your endpoint is mended, skip the wait.",
    noun: "webhook",
    warning: "Every session's waiting webhooks will be sent now.",
  },
};

export function overview({ api, onChange, signal }) {
  const agent = api.at();
  const totals = h("div", null, note("Loading…"));

  async function load() {
    try {
      fill(totals, tiles(await agent.get(["usage"])));
    } catch (error) {
      fill(totals, failure(error, load));
    }
  }

  function retryCard([route, { title, about, noun, warning }]) {
    async function retry() {
      const { retried } = await agent.post([route, "retry"]);
      toast(`Queued ${plural(retried, noun)} again.`);
      onChange();
    }

    const confirm = () => ask(`Retry all ${title.toLowerCase()}?`, h("p", null, warning), "Retry all", retry);
    const words = h("p.grow", null, h("b", null, title), h("small", null, about));
    return h("section.card.line", { "aria-label": title }, words, action("Retry all", confirm));
  }

  load();
  poll(load, POLL_MS, signal);
  const heading = h(
    "div",
    null,
    h("h1", null, "Overview"),
    h("small", null, "Choose a session to read it, or press / and type its key."),
  );
  return h(
    "div.overview.scroll",
    null,
    heading,
    totals,
    h("h3", null, "After an outage"),
    Object.entries(RETRIES).map(retryCard),
  );
}

function tiles({ sessions, turns, usage }) {
  const figures = {
    Sessions: compact(sessions),
    Turns: compact(turns),
    "Input tokens": compact(usage.input_tokens),
    Cached: `${cachedShare(usage)}%`,
    "Output tokens": compact(usage.output_tokens),
  };
  const tile = ([name, figure]) => h("div.card", null, h("dt", null, name), h("dd", null, figure));
  return h("dl.tiles", null, Object.entries(figures).map(tile));
}
