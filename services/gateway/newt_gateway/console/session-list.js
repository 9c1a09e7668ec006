// Lists the agent's sessions, with the failing ones first.

import { form } from "./controls.js";
import { h, select } from "./dom.js";
import { time } from "./format.js";
import { coalesced, poll, sleep } from "./pace.js";
import { pagedList } from "./paged.js";
import { addressOf, currentKey, go } from "./route.js";
import { badges, errors, isFailing, summary } from "./status.js";

const POLL_MS = 10_000;
const REST_MS = 500; // Reloads are at least this far apart, since a busy session asks for them all the time.
const FILTERS = { "": "By key", recent: "Recent", running: "Running", paused: "Paused" };
const STEPS = { ArrowDown: 1, ArrowUp: -1 };

export function sessionList(api, signal) {
  const list = (title, query, options) =>
    pagedList({
      title,
      name: "sessions",
      fetchPage: (page) => api.at().get(["sessions"], { ...page, ...query(), q: key.value.trim() || null }),
      keyOf: (status) => status.key,
      draw: sessionRow,
      ...options,
    });
  const filter = select(FILTERS, { "aria-label": "Show", onchange: () => others.reload() });
  const failing = list("Failing", () => ({ state: "failing" }));
  const chosen = () => (filter.value === "recent" ? { order: "recent" } : { state: filter.value || null });
  const others = list("Sessions", chosen, {
    size: 50,
    keep: (status) => filter.value || !isFailing(status),
    empty: "No sessions here. Type a whole key above and press Enter to start one.",
  });
  const reload = coalesced(
    () => signal.aborted || Promise.all([failing.reload(), others.reload(), sleep(REST_MS)]),
  );

  const key = h("input", {
    "aria-label": "Find a session by key",
    placeholder: "Key, or part of it",
    autocapitalize: "off",
    oninput: reload,
  });
  function open() {
    const typed = key.value.trim();
    if (!typed) return;
    // If the typed text only matches part of some keys, keep it, so that their sessions stay in the list.
    const keys = [...element.querySelectorAll("a")].map((link) => link.dataset.key);
    if (!keys.length || keys.includes(typed)) key.value = "";
    go(typed);
    reload();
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

export function sessionRow(status) {
  const link = h(
    "a",
    { href: addressOf(status.key), "data-key": status.key },
    h("span.line", null, h("b.clip", null, status.key), badges(status)),
    h("small.clip", null, status.last_active_at && [time(status.last_active_at), " · "], summary(status)),
    errors(status).map((error) => h("small.clip.wrong", null, error)),
  );
  mark(link);
  return h("li", null, link);
}

function mark(link) {
  link.ariaCurrent = link.dataset.key === currentKey() ? "page" : null;
}
