// Lays out a session's panes. A narrow screen shows the chosen one, and a wide one also shows the first.

import { badge, fill, h } from "./dom.js";

const WIDE = matchMedia("(min-width: 1100px)"); // This width must match the one in the stylesheet.

export function panes(contents) {
  const all = Object.entries(contents).map(([name, content]) => {
    const count = h("span");
    const tab = h("button", { type: "button", onclick: () => choose(name) }, name, count);
    return { name, count, tab, pane: h("div.pane", null, content) };
  });
  let chosen;

  function choose(name) {
    chosen = name;
    const side = WIDE.matches && name === all[0].name ? all[1].name : name;
    for (const each of all) {
      each.tab.ariaPressed = each.name === side;
      each.pane.classList.toggle("chosen", each.name === side);
    }
  }

  function count(name, number, urgent) {
    fill(
      all.find((each) => each.name === name).count,
      number && badge(urgent ? "bad" : "plain", `${number}`),
    );
  }

  WIDE.onchange = () => choose(chosen);
  choose(all[0].name);
  const tabs = h(
    "div.tabs",
    null,
    all.map((each) => each.tab),
  );
  return {
    count,
    element: h(
      "div.panes",
      null,
      tabs,
      all.map((each) => each.pane),
    ),
  };
}
