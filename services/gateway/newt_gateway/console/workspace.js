// The frame around everything: the sessions on one side, and the open one or the overview on the other.

import { action } from "./controls.js";
import { fill, h, logo } from "./dom.js";
import { overview } from "./overview.js";
import { currentKey } from "./route.js";
import { sessionView } from "./session.js";
import { sessionList } from "./session-list.js";

export function workspace(api, signOut, signal) {
  const sessions = sessionList(api, signal);
  const main = h("main", { tabindex: -1 });
  const top = h(
    "header.top",
    null,
    h("a.brand", { href: "#", title: "Overview" }, logo(), h("span", null, api.agent)),
    action("Sign out", signOut, ".quiet"),
  );
  const element = h("div.workspace", null, top, sessions.element, main);
  const drafts = new Map(); // by session key: looking at another session loses no typing
  let visit;

  function show() {
    visit?.abort();
    visit = new AbortController();
    const key = currentKey();
    const context = { api, drafts, signal: visit.signal, onChange: sessions.reload, reopen: show };
    document.title = `${key ?? api.agent} · newt`;
    document.querySelector("dialog")?.close(); // it was about the view that is going away
    element.classList.toggle("in-session", key !== null);
    sessions.mark();
    fill(main, key === null ? overview(context) : sessionView(key, context));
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
