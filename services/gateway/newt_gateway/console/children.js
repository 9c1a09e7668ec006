// Lists the jobs that a session has delegated to other agents, newest first.

import { badge, h } from "./dom.js";
import { time } from "./format.js";
import { pagedList } from "./paged.js";
import { sessionLink } from "./route.js";

export function childList(session, exists) {
  const draw = ({ agent, key, running, created_at: at }) =>
    h(
      "li.card.line",
      null,
      h(
        "div.grow",
        null,
        h("div.clip", null, sessionLink(session.agent, agent, key)),
        h("small", null, time(at)),
      ),
      running ? badge("good", "running") : badge("plain", "reported"),
    );
  return pagedList({
    title: "Delegated jobs",
    name: "children",
    fetchPage: (page) => (exists() ? session.get(["children"], page) : { children: [], next: null }),
    keyOf: ({ agent, key }) => `${agent}/${key}`,
    draw,
    size: 10,
  });
}
