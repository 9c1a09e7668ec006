// The agent as a whole: its totals, and what can be retried over all of its sessions.

import { action, ask, failure, toast } from "./controls.js";
import { fill, h, note } from "./dom.js";
import { cachedShare, compact, plural } from "./format.js";

export function overview({ api, onChange }) {
  const agent = api.at();
  const totals = h("div", null, note("Loading…"));

  async function load() {
    try {
      fill(totals, tiles(await agent.get(["usage"])));
    } catch (error) {
      fill(totals, failure(error, load));
    }
  }

  async function retryAll() {
    const { retried } = await agent.post(["events", "retry"]);
    toast(`Queued ${plural(retried, "event")} again.`);
    await onChange();
  }

  const warning = h("p", null, "The agent will answer every dead event in every session, however old.");
  load();
  return h(
    "div.overview.scroll",
    null,
    h("h1", null, "Overview"),
    totals,
    h(
      "section.card.line",
      null,
      h("p.grow", null, h("b", null, "Dead events"), h("small", null, "Their turn failed for good. Once the cause is fixed, queue them again.")),
      action("Retry all", () => ask("Retry all dead events?", warning, "Retry all", retryAll)),
    ),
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
