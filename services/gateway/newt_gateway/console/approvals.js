// Draws a form for each open question from a tool, both in a session and in the agent's queue.

import { action, ask, form, sentence, toast } from "./controls.js";
import { badge, h, sync } from "./dom.js";
import { time } from "./format.js";
import { poll } from "./pace.js";
import { pagedList } from "./paged.js";
import { addressOf } from "./route.js";
import { schemaFields } from "./schema-form.js";
import { code, link, prose } from "./text.js";

const POLL_MS = 5000;
const APPROVERS = { staff: "Needs staff's answer", app: "Needs an answer", model: "Needs an answer" };

export function approvalList(session) {
  const [cards, lost] = [h("div"), h("div.stack")];

  /** Returns the function that draws what it fetched. */
  async function fetch(status) {
    const { approvals } = status ? await session.get(["approvals"]) : { approvals: [] };
    const draw = (approval) => card(approval, session, lost);
    return () => sync(cards, approvals, (approval) => approval.id, draw);
  }

  return { element: h("div.approvals", null, cards, lost), fetch };
}

export function approvalQueue({ api, signal }) {
  const lost = h("div.stack");
  const list = pagedList({
    title: "Waiting for staff",
    name: "approvals",
    fetchPage: (page) => api.at().get(["approvals"], { ...page, approver: "staff", state: "open" }),
    keyOf: ({ session, id }) => `${session}/${id}`,
    draw(approval) {
      const session = { ...api.at("sessions", approval.session), refresh: list.reload };
      return h("li", null, card(approval, session, lost));
    },
    empty: "Nothing waits for staff.",
  });
  list.reload();
  poll(list.reload, POLL_MS, signal);
  return h("div.overview.scroll", null, h("h1", null, "Approvals"), lost, list.element);
}

/** Draws one question. Its form is removed when it closes, so a late answer's error is shown in `lost`. */
function card(approval, session, lost) {
  const { id, tool, arguments: given, requests, approver, state } = approval;
  const questions = Object.entries(requests).map(([name, request]) => ({ name, ...question(request) }));

  async function submit(choice) {
    const answers = questions.map(({ name, read }) => [name, choice === "decline" ? choice : read()]);
    try {
      await session.post(["approvals", id], { answers: Object.fromEntries(answers), by: session.by });
      await session.refresh();
      toast(choice === "decline" ? "Declined." : "The answer is sent.");
    } catch (error) {
      await session.refresh();
      if (element.isConnected) throw error;
      const what = `Your ${choice === "decline" ? "decline" : "answer"} for ${tool}`;
      const outcome = [404, 409].includes(error.status) ? "did not count" : "may not have counted";
      const words = h(
        "span.grow",
        null,
        `${what} ${outcome}. ${sentence(error)} The call may have been made.`,
      );
      const banner = h(
        "div.banner.bad",
        { role: "alert" },
        words,
        action("Dismiss", () => banner.remove()),
      );
      lost.append(banner);
      banner.scrollIntoView({ block: "nearest" });
    }
  }

  function withdraw() {
    const remove = () => session.delete(["approvals", id]).finally(session.refresh);
    const body = h("p", null, "The question is closed, and the call is not made.");
    ask("Withdraw this question?", body, "Withdraw", remove, ".danger");
  }

  const open = state === "open";
  const head = [
    h(
      "div.line",
      null,
      open ? badge("warn", APPROVERS[approver]) : badge("plain", "Answered, not carried out yet"),
      h("code.name", null, tool),
    ),
    h(
      "small",
      null,
      approval.session && [h("a", { href: addressOf(approval.session) }, approval.session), " · "],
      ["Asked ", time(approval.asked_at)],
      open && [" · expires ", time(approval.expires_at)],
    ),
    Object.keys(given).length && code(JSON.stringify(given, null, 1).replace(/\n */g, " ")),
  ];
  // The first button is the one that Enter presses.
  const buttons = h(
    "div.line",
    null,
    open && h("button.primary", null, "Send answer"),
    open && h("button", { value: "decline", formnovalidate: true }, "Decline"),
    h("span.grow"),
    action("Withdraw", withdraw, ".quiet"),
  );
  const fields = questions.map((each) => each.elements);
  const element = open
    ? form(".approval.card.stack", submit, head, fields, buttons)
    : h("div.approval.card.stack", null, head, buttons);
  element.ariaLabel = `Question from ${tool}`;
  return element;
}

function question({ message, url, requestedSchema }) {
  const { elements, read } = schemaFields(requestedSchema);
  const visit = url && h("p.prose", null, "Open this first: ", link(String(url)));
  return { read, elements: [h("div.question", null, prose(String(message ?? ""))), visit, elements] };
}
