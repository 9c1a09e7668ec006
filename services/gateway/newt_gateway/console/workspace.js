// Lays out the console: the list of sessions, next to the open session or a view of the whole agent.

import { approvalQueue } from "./approvals.js";
import { action } from "./controls.js";
import { fill, h, logo } from "./dom.js";
import { overview } from "./overview.js";
import { current, currentKey } from "./route.js";
import { sessionView } from "./session.js";
import { sessionList } from "./session-list.js";
import { tenantsView } from "./tenants.js";

// "Sessions" is for a phone, where the list has the screen to itself.
const VIEWS = { overview, sessions: overview, approvals: approvalQueue, tenants: tenantsView };

export function workspace(api, signOut, signal) {
  const sessions = sessionList(api, signal);
  const main = h("main", { tabindex: -1 });
  const links = Object.keys(VIEWS).map((view) => h(`a.to-${view}`, { href: `#view=${view}` }, view));
  const top = h(
    "header.top",
    null,
    h("a.brand", { href: "#", title: "Overview" }, logo(), h("span", null, api.agent)),
    action("Sign out", signOut, ".quiet"),
    h("div.views", null, links),
  );
  const element = h("div.workspace", null, top, sessions.element, main);
  const composers = new Map(); // The keys are session keys.
  let visit;

  function show() {
    visit?.abort();
    visit = new AbortController();
    const key = currentKey();
    const context = { api, composers, signal: visit.signal, onChange: sessions.reload, reopen: show };
    document.title = `${key ?? api.agent} · newt`;
    document.querySelector("dialog")?.close(); // An open dialog belongs to the view that is going away.
    element.classList.toggle("in-session", key !== null);
    const view = Object.hasOwn(VIEWS, current("view")) ? current("view") : "overview";
    element.classList.toggle("in-list", key === null && view === "sessions");
    for (const link of links) link.ariaCurrent = key === null && link.textContent === view ? "page" : null;
    sessions.mark();
    fill(main, key === null ? VIEWS[view](context) : sessionView(key, context));
  }

  function shortcut(event) {
    if (event.key !== "/" || event.target.closest("input, textarea, select, dialog")) return;
    event.preventDefault();
    sessions.focus();
  }

  addEventListener("hashchange", () => (show(), main.focus({ preventScroll: true })), { signal });
  addEventListener("keydown", shortcut, { signal });
  signal.addEventListener("abort", () => visit.abort());
  show();
  return element;
}
