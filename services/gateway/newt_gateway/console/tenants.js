// Lists the businesses that the agent serves, with their budgets and what each has spent this month.

import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { poll } from "./pace.js";
import { everyItem, pagedList, pageOf } from "./paged.js";
import { current, tenantAddress } from "./route.js";
import { capWords, spent, tenantView, tokensOf, today } from "./tenant.js";

const POLL_MS = 30_000;

export function tenantsView(context) {
  if (current("tenant")) return tenantView(current("tenant"), context);
  const agent = context.api.at();
  const name = h("input", {
    "aria-label": "Find a tenant",
    placeholder: "Name, or part of it",
    oninput: filter,
  });
  let all = [];
  let fresh = false;

  /** A tenant exists once it has either spent something or been given settings. */
  async function readAll() {
    const [{ rows }, settings] = await Promise.all([
      agent.get(["usage"], { by: "tenant", since: `${today().slice(0, 8)}01` }),
      everyItem(agent, "tenants"),
    ]);
    const byName = new Map(settings.map((each) => [each.tenant, each]));
    for (const row of rows) if (row.tenant) byName.set(row.tenant, { ...byName.get(row.tenant), ...row });
    const weight = (tenant) => (tenant.usage ? tokensOf(tenant) : 0);
    all = [...byName.values()].sort((a, b) => weight(b) - weight(a));
    fresh = true;
  }

  async function fetchPage(page) {
    if (!fresh) await readAll();
    const part = name.value.trim().toLowerCase();
    return pageOf(
      all.filter(({ tenant }) => tenant.toLowerCase().includes(part)),
      "tenants",
      page,
    );
  }

  function filter() {
    list.reload();
  }

  const list = pagedList({
    title: "This month, by tokens used",
    name: "tenants",
    fetchPage,
    keyOf: ({ tenant }) => tenant,
    draw,
    size: 50,
    empty: "No such tenant has spent anything this month, or has caps of its own.",
  });
  list.reload();
  poll(() => ((fresh = false), list.reload()), POLL_MS, context.signal);
  return h("div.overview.scroll", null, h("h1", null, "Tenants"), name, list.element);
}

function draw(row) {
  const used = row.usage && [
    plural(row.turns, "turn"),
    row.failed_turns && `, ${count(row.failed_turns)} failed`,
  ];
  return h(
    "li.card",
    null,
    h(
      "div.line",
      null,
      h("a.clip.grow", { href: tenantAddress(row.tenant) }, row.tenant),
      h("b", null, row.usage ? spent(row) : "nothing spent"),
    ),
    h("small", null, used && [used, " · "], `Cap: ${capWords(row.budget)}`),
  );
}
