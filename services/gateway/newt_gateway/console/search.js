// Searches a session's whole history.

import { form } from "./controls.js";
import { fill, h, note } from "./dom.js";
import { message } from "./messages.js";
import { code } from "./text.js";

const LIMIT = 30;

export function historySearch(session) {
  const words = h("input.grow", {
    "aria-label": "Words to find",
    type: "search",
    required: true,
    maxlength: 1000,
  });
  const [found, foot] = [h("ol.found"), h("div.foot", null, note("The best matches come first."))];

  async function search() {
    const { entries } = await session.get(["history", "search"], { q: words.value, limit: LIMIT });
    fill(found, entries.map(hit));
    fill(
      foot,
      !entries.length && note("Nothing matches."),
      entries.length === LIMIT && note(`These are the best ${LIMIT}.`),
    );
  }

  function hit(row) {
    const results = row.entry.parts.filter((part) => part.type === "tool_result");
    const element = message(session, row);
    element.prepend(h("small", null, `No. ${row.seq + 1} in history`));
    element.append(...results.map(({ content }) => code(content)));
    element.className = "card";
    return element;
  }

  const bar = form(".stack", search, h("div.line", null, words, h("button", null, "Find")));
  return h("section.scroll.search", { "aria-label": "Search in history" }, bar, found, foot);
}
