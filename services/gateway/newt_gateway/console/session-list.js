// The agent's sessions, the failing ones first.

import { form } from "./controls.js";
import { h, select } from "./dom.js";
import { coalesced, poll, sleep } from "./pace.js";
import { pagedList } from "./paged.js";
import { addressOf, currentKey, go } from "./route.js";
import { badges, errors, isFailing, summary } from "./status.js";

const POLL_MS = 10_000;
const REST_MS = 500; // between reloads, which a busy session asks for all the time
const FILTERS = { "": "All", running: "Running", paused: "Paused" };
const STEPS = { ArrowDown: 1, ArrowUp: -1 };

export function sessionList(api, signal) {
  const list = (title, state, options) =>
    pagedList({
      title,
      name: "sessions",
      fetchPage: (page) => api.at().get(["sessions"], { ...page, state: state() }),
      keyOf: (status) => status.key,
      draw: row,
      ...options,
    });
  const filter = select(FILTERS, { "aria-label": "Show", onchange: () => others.reload() });
  const failing = list("Failing", () => "failing");
  const others = list("Sessions", () => filter.value || null, {
    size: 50,
    keep: (status) => filter.value || !isFailing(status),
    empty: "No sessions here. Type a key above to start one.",
  });
  const reload = coalesced(
    () => signal.aborted || Promise.all([failing.reload(), others.reload(), sleep(REST_MS)]),
  );

  const label = "Open a session by key";
  const key = h("input", { "aria-label": label, placeholder: "Session key", autocapitalize: "off" });
  function open() {
    if (key.value.trim()) go(key.value.trim());
    key.value = "";
  }

  function onkeydown(event) {
    if (!(event.key in STEPS) || event.target === filter) return;
    event.preventDefault();
    const stops = [key, ...element.querySelectorAll("a")];
    stops[stops.indexOf(event.target) + STEPS[event.key]]?.focus();
  }

  const element = h(
    "nav.sessions",
    { "aria-label": "All sessions", onkeydown },
    form(".finder", open, key, filter),
    h("div.scroll", null, failing.element, others.element),
  );
  reload();
  poll(reload, POLL_MS, signal);
  return {
    element,
    reload,
    focus: () => key.focus(),
    mark: () => element.querySelectorAll("a").forEach(mark),
  };
}

function row(status) {
  const link = h(
    "a",
    { href: addressOf(status.key), "data-key": status.key },
    h("span.line", null, h("b.clip", null, status.key), badges(status)),
    h("small.clip", null, summary(status)),
    errors(status).map((error) => h("small.clip.wrong", null, error)),
  );
  mark(link);
  return h("li", null, link);
}

function mark(link) {
  link.ariaCurrent = link.dataset.key === currentKey() ? "page" : null;
}
