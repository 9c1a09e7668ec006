// Draws the agent's overview: what needs attention, its totals, and buttons to retry across its sessions.

import { action, ask, failure, toast } from "./controls.js";
import { fill, h, note, sync } from "./dom.js";
import { cachedShare, count, dollars, plural } from "./format.js";
import { coalesced, poll } from "./pace.js";

const POLL_MS = 5000;
// Problems are counted from one page of each list, so a count beyond this is shown as "at least".
const COUNTED = 200;
const RETRIES = [
  {
    title: "Waiting sessions",
    path: ["retry"],
    about:
      "After a failure, a turn waits before it tries again. Once a key or a host is mended, skip the wait.",
    verb: "Try now",
    warning: "Every turn, compaction and webhook that waits will be tried now.",
    done: (number) => `Ended ${plural(number, "wait")}.`,
  },
  {
    title: "Dead events",
    path: ["events", "retry"],
    about: "Events whose turn failed for good. Once the cause is fixed, queue them again.",
    verb: "Retry all",
    warning: "The agent will answer every dead event in every session, however old.",
    done: (number) => `Queued ${plural(number, "event")} again.`,
  },
  {
    title: "Failed webhooks",
    path: ["webhooks", "retry"],
    about: "newt keeps trying them by itself. Once your endpoint is mended, skip the wait.",
    verb: "Retry all",
    warning: "Every session's waiting webhooks will be sent now.",
    done: (number) => `Queued ${plural(number, "webhook")} again.`,
  },
];

export function overview({ api, onChange, signal }) {
  const agent = api.at();
  const [problem, trouble, totals] = [
    h("div", null, note("Loading…")),
    h("dl.tiles.trouble"),
    h("dl.tiles.totals"),
  ];

  const load = coalesced(async () => {
    try {
      const [usage, ...lists] = await Promise.all([
        agent.get(["usage"]),
        agent.get(["sessions"], { state: "failing", limit: COUNTED }),
        agent.get(["sessions"], { state: "paused", limit: COUNTED }),
        agent.get(["approvals"], { approver: "staff", state: "open", limit: COUNTED }),
      ]);
      showTiles(trouble, troubles(...lists));
      showTiles(totals, totalsOf(usage));
      fill(problem);
    } catch (error) {
      fill(problem, failure(error, load));
    }
  });

  function retryCard({ title, path, about, verb, warning, done }) {
    async function retry() {
      toast(done((await agent.post(path)).retried));
      onChange();
      load();
    }

    const confirm = () => ask(`${title}: ${verb.toLowerCase()}?`, h("p", null, warning), verb, retry);
    const words = h("p.grow", null, h("b", null, title), h("small", null, about));
    return h("section.card.line", { "aria-label": title }, words, action(verb, confirm));
  }

  load();
  poll(load, POLL_MS, signal);
  return h(
    "div.overview.scroll",
    null,
    h("h1", null, "Overview"),
    problem,
    trouble,
    h("h3", null, "Totals"),
    totals,
    h("h3", null, "After an outage"),
    RETRIES.map(retryCard),
  );
}

function troubles(failing, paused, queue) {
  const sum = (of) => failing.sessions.reduce((total, status) => total + of(status), 0);
  const tile = (name, number, { next }, tone) => [
    name,
    count(number) + (next === null ? "" : "+"),
    number && tone,
  ];
  return [
    tile("Failing sessions", failing.sessions.length, failing, "bad"),
    tile(
      "Waiting to retry",
      sum((status) => Boolean(status.retry_at)),
      failing,
      "bad",
    ),
    tile(
      "Dead events",
      sum((status) => status.dead_events),
      failing,
      "bad",
    ),
    tile(
      "Stuck webhooks",
      sum((status) => (status.webhook_error ? status.undelivered_webhooks : 0)),
      failing,
      "bad",
    ),
    tile("Waiting for staff", queue.approvals.length, queue, "warn"),
    tile("Paused sessions", paused.sessions.length, paused, "warn"),
  ];
}

const totalsOf = ({ sessions, turns, usage, usd }) =>
  [
    ["Sessions", count(sessions)],
    ["Turns", count(turns)],
    ["Input tokens", count(usage.input_tokens)],
    ["Cached", `${cachedShare(usage)}%`],
    ["Cache writes", count(usage.cache_write_tokens)],
    ["Output tokens", count(usage.output_tokens)],
    usd != null && ["Spent", dollars(usd)],
  ].filter(Boolean);

function showTiles(element, tiles) {
  const draw = ([name, figure, tone]) =>
    h(tone ? `div.card.${tone}` : "div.card", null, h("dt", null, name), h("dd", null, figure));
  sync(element, tiles, ([name]) => name, draw);
}
