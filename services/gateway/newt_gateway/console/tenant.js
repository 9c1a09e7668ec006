// Draws one tenant: its budgets, its spending by day, and its sessions.

import { action, ask, failure, toast } from "./controls.js";
import { field, fill, h, note, select, sync } from "./dom.js";
import { dollars, plural } from "./format.js";
import { coalesced, poll } from "./pace.js";
import { pagedList } from "./paged.js";
import { sessionRow } from "./session-list.js";

const POLL_MS = 10_000;
const DAYS = 31; // This many days always cover the month so far.
const CAPS = { budget: "For all its sessions", session_budget: "For each session" };

/** Returns the date `back` days ago in UTC, which is how the ledger counts days. */
export const today = (back = 0) => new Date(Date.now() - back * 86_400_000).toISOString().slice(0, 10);

export const tokensOf = ({ usage }) => usage.input_tokens + usage.output_tokens;

/** Shows dollars, or tokens if a route has no price. */
export const spent = (row) => (row.usd === null ? plural(tokensOf(row), "token") : dollars(row.usd));

const amount = (budget, number) => (budget.usd == null ? plural(number, "token") : dollars(number));

export const capWords = (budget) =>
  budget
    ? `${amount(budget, budget.usd ?? budget.tokens)} a ${budget.per}`
    : "the agent's default, if it has one";

export function tenantView(tenant, { api, signal }) {
  const agent = api.at();
  const [problem, caps, days] = [
    h("div", null, note("Loading…")),
    h("div.stack.grow"),
    h("ol.timeline.days"),
  ];
  const change = action("Change", () => askForCaps(agent, tenant, load));
  const sessions = pagedList({
    title: "Its sessions",
    name: "sessions",
    fetchPage: (page) => agent.get(["sessions"], { ...page, tenant }),
    keyOf: (status) => status.key,
    draw: sessionRow,
    empty: "It has none.",
  });

  const load = coalesced(async () => {
    try {
      const [settings, usage] = await Promise.all([
        settingsOf(agent, tenant),
        agent.get(["usage"], { tenant, by: "day", since: today(DAYS - 1) }),
        sessions.reload(),
      ]);
      const lines = Object.entries(CAPS).map(([name, label]) => `${label}: ${capWords(settings[name])}`);
      fill(caps, h("p", null, lines[0]), meter(settings.budget, usage.rows), h("p", null, lines[1]));
      sync(days, dayRows(usage), ({ day }) => day, drawDay);
      fill(problem);
    } catch (error) {
      fill(problem, failure(error, load));
    }
  });

  load();
  poll(load, POLL_MS, signal);
  sessions.element.classList.add("sessions");
  return h(
    "div.overview.scroll",
    null,
    h("h1.name", null, tenant),
    problem,
    h("h3", null, "Caps"),
    h("section.card.line", { "aria-label": "Caps" }, caps, change),
    h("h3", null, `Spending in the last ${DAYS} days, in UTC`),
    h("section.card", { "aria-label": "Spending" }, days),
    sessions.element,
  );
}

const settingsOf = (agent, tenant) =>
  agent.get(["tenants", tenant]).catch((error) => (error.status === 404 ? {} : Promise.reject(error)));

function meter(budget, rows) {
  if (!budget) return null;
  const period = today().slice(0, budget.per === "day" ? 10 : 7);
  const parts = rows
    .filter(({ day }) => day.startsWith(period))
    .map((row) => (budget.usd == null ? tokensOf(row) : row.usd));
  if (parts.includes(null))
    return h("small", null, "A route without a price was used, so the dollars spent are unknown.");
  const [used, max] = [parts.reduce((a, b) => a + b, 0), budget.usd ?? budget.tokens];
  const words = `${amount(budget, used)} used ${budget.per === "day" ? "today" : "this month"}`;
  return h(
    "div",
    null,
    h("meter", { value: used, max, high: 0.8 * max, optimum: 0, "aria-label": words }),
    h("small", null, words),
  );
}

/** Lists every day since the first with any spending, newest first. */
function dayRows({ rows, usd }) {
  const size = (row) => (usd === null ? tokensOf(row) : row.usd);
  const most = Math.max(...rows.map(size));
  return Array.from({ length: DAYS }, (_, back) => today(back))
    .filter((day) => day >= (rows[0]?.day ?? today()))
    .map((day) => {
      const row = rows.find((each) => each.day === day);
      if (!row) return { day, share: 0, words: "nothing" };
      return { day, share: size(row) / most || 0, words: spent(usd === null ? { ...row, usd } : row) };
    });
}

function drawDay({ day, share, words }) {
  const bar = h("span.bar", { hidden: !share });
  bar.style.setProperty("--start", 0);
  bar.style.setProperty("--length", share);
  return h("li", null, h("span", null, day), h("span.track", null, bar), h("span.figure", null, words));
}

async function askForCaps(agent, tenant, done) {
  // Read the current settings, because the request replaces them all, including the weight.
  const settings = await settingsOf(agent, tenant);
  const fields = Object.entries(CAPS).map(([name, label]) => {
    const { usd, tokens, per = "month" } = settings[name] ?? {};
    const number = h("input", { type: "number", min: 0, step: "any", value: usd ?? tokens });
    const unit = select({ usd: "dollars", tokens: "tokens" }, { "aria-label": "Unit" });
    const period = select({ day: "a day", month: "a month" }, { "aria-label": "Period" });
    [unit.value, period.value] = [tokens == null ? "usd" : "tokens", per];
    const read = () => [
      name,
      number.value ? { [unit.value]: number.valueAsNumber, per: period.value } : null,
    ];
    return { read, element: h("div.cap", null, field(label, number), unit, period) };
  });
  const body = [
    fields.map((each) => each.element),
    h("small", null, "Leave one empty for the agent's default."),
  ];
  ask("Change the caps", body, "Save", async () => {
    await agent.put(["tenants", tenant], {
      weight: settings.weight,
      ...Object.fromEntries(fields.map((each) => each.read())),
    });
    toast("The caps are saved.");
    await done();
  });
}
