// The URL's fragment names what is open, because no server sees a fragment.

import { h } from "./dom.js";

const address = (place) => `#${new URLSearchParams(place)}`;

export const addressOf = (key) => address({ session: key });

export const tenantAddress = (tenant) => address({ view: "tenants", tenant });

export const current = (name) => new URLSearchParams(location.hash.slice(1)).get(name) || null;

export const currentKey = () => current("session");

export function go(key) {
  location.hash = addressOf(key);
}

/** Links to a session. A tab is signed in to one agent, so another agent's session opens in a new tab. */
export function sessionLink(ownAgent, agent, key) {
  if (agent === ownAgent) return h("a", { href: addressOf(key) }, key);
  return h(
    "a",
    { href: address({ agent, session: key }), target: "_blank", rel: "noopener" },
    `${agent}/${key}`,
  );
}

export const sourceLink = (ownAgent, status) => sessionLink(ownAgent, ...status.forked_from.split("/"));
