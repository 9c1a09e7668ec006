// Draws a turn's model calls, tool calls and waits on one time axis.

import { badge, h } from "./dom.js";
import { duration, tokens } from "./format.js";

const MISSES = {
  first_turn: "the session's first call",
  new_instructions: "the instructions changed",
  new_tools: "the tools changed",
  new_skills: "the skills changed",
  new_pinned: "the pinned text changed",
  compaction: "the history was compacted",
  excerpted: "the prompt was cut to fit",
  model_change: "another model answered",
  effort_change: "the effort changed",
  idle: "the session was idle for too long",
  provider: "newt knows of no cause",
};
const STATUSES = { question: "asked", unknown: "outcome unknown", not_run: "not run" };

const SHORTEST_WAIT_MS = 250; // A shorter gap is only newt's own work, and is not shown.

/** `arrivedAt` is when the turn's first event came or was due, if that is known. */
export function timeline(turn, arrivedAt) {
  const calls = [
    ...turn.model_calls.map((call) => ({ ...call, ...modelCall(call) })),
    ...(turn.attempts ?? [])
      .filter((each) => each.outcome !== "ok")
      .map((each) => ({ ...each, ...attempt(each) })),
    ...turn.tool_calls.map((call) => ({ ...call, ...toolCall(call) })),
  ];
  calls.sort((a, b) => a.start_ms - b.start_ms || end(a) - end(b));
  const queued = arrivedAt ? Date.parse(turn.started_at) - Date.parse(arrivedAt) : 0;
  const rows = withWaits(calls, turn.duration_ms);
  if (queued >= 1000) rows.unshift(wait(-queued, 0, "Waiting for the turn to start"));
  const origin = Math.min(0, rows[0]?.start_ms ?? 0);
  const span = Math.max(1, turn.duration_ms, ...rows.map(end)) - origin;

  function row(call) {
    const bar = h("span.bar", { title: `Started after ${duration(call.start_ms - origin)}` });
    bar.style.setProperty("--start", (call.start_ms - origin) / span);
    bar.style.setProperty("--length", call.duration_ms / span);
    const figure = h("span.figure", null, duration(call.duration_ms));
    return h(`li.${call.look}`, null, call.label, h("span.track", null, bar), figure, call.remarks);
  }

  return h("ol.timeline", null, rows.map(row));
}

const end = (call) => call.start_ms + call.duration_ms;

const wait = (from, to, words) => ({
  start_ms: from,
  duration_ms: to - from,
  look: "waiting",
  label: h("span", null, words),
});

/** Adds a row for each stretch in which no call ran, so that the rows account for the whole turn. */
function withWaits(calls, total) {
  const rows = [];
  let [reached, words] = [0, "Getting ready"];
  for (const call of [...calls, null]) {
    const start = call?.start_ms ?? total;
    if (start - reached >= SHORTEST_WAIT_MS) rows.push(wait(reached, start, words));
    if (!call) break;
    rows.push(call);
    [reached, words] = [Math.max(reached, end(call)), call.error ? "Waiting to try again" : "Waiting"];
  }
  return rows;
}

function modelCall({ route, model, effort, usage, miss }) {
  return {
    look: "by-model",
    label: h("span.name", { title: `${model}, on the route ${route}` }, model),
    remarks: [
      h("small", null, tokens(usage), effort && ` · ${effort} effort`),
      miss && h("small.miss", { title: miss }, `Cache miss: ${MISSES[miss] ?? miss}`),
    ],
  };
}

function attempt({ route, model, outcome, error, usage }) {
  const name = h("span.name", { title: `${model}, on the route ${route}` }, model);
  return {
    look: error ? "by-model.failed" : "by-model",
    label: h("span.label", null, name, badge(error ? "bad" : "warn", outcome)),
    remarks: [error && h("small", null, error), usage?.input_tokens && h("small", null, tokens(usage))],
  };
}

function toolCall({ name, status }) {
  const failed = status === "error" || status === "unknown";
  const mark = status !== "ok" && badge(failed ? "bad" : "warn", STATUSES[status] ?? status);
  return {
    look: failed ? "by-tool.failed" : "by-tool",
    label: h("span.label", null, h("code.name", null, name), mark),
  };
}
