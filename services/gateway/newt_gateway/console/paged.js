// Draws a list that the API gives a page at a time.

import { action, failure } from "./controls.js";
import { fill, h, note, sync } from "./dom.js";
import { coalesced } from "./pace.js";

const MAX_LIMIT = 1000;

/**
 * `fetchPage({cursor, limit})` gives the API's answer, which has the items under `name`.
 * A list without `empty`, the words for having no items, is hidden while it has none.
 */
export function pagedList({ title, name, fetchPage, keyOf, draw, empty, size = 25, keep = () => true }) {
  const rows = h("ul.rows");
  const foot = h("div.foot", null, note("Loading…"));
  const element = h("section", { "aria-label": title, hidden: !empty }, h("h3", null, title), rows, foot);
  let items = [];
  let next = null;
  let wanted = size;
  let stale = true;

  // Paging and reloading share one queue, so that neither overwrites the other with older items.
  const load = coalesced(async () => {
    const found = stale ? [] : [...items];
    let cursor = stale ? undefined : next;
    stale = false;
    try {
      while (cursor !== null && found.length < wanted) {
        const limit = Math.min(MAX_LIMIT, wanted - found.length);
        const page = await fetchPage({ cursor, limit });
        found.push(...page[name]);
        cursor = page.next;
      }
    } catch (error) {
      // The list next to this one already shows that the gateway is unreachable.
      element.hidden = !empty && !items.length && error.status === 0;
      fill(foot, failure(error, reload));
      return;
    }
    [items, next] = [found, cursor];
    const shown = items.filter(keep);
    sync(rows, shown, keyOf, draw);
    element.hidden = !empty && !shown.length;
    if (next === null) fill(foot, !shown.length && note(empty));
    else if (!more.isConnected) fill(foot, more);
  });

  const more = action("Show more", () => ((wanted = items.length + size), load()), ".quiet");
  const reload = () => ((stale = true), load());
  return { element, reload };
}

/** Reads all pages of the list `name`, for a view that must sort or join them itself. */
export async function everyItem(routes, name, query) {
  const found = [];
  for (let cursor; cursor !== null;) {
    const page = await routes.get([name], { ...query, cursor, limit: MAX_LIMIT });
    found.push(...page[name]);
    cursor = page.next;
  }
  return found;
}

/** Returns a page of `items`, as the API would give it. */
export function pageOf(items, name, { cursor = 0, limit }) {
  const end = cursor + limit;
  return { [name]: items.slice(cursor, end), next: end < items.length ? end : null };
}
