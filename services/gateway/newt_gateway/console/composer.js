// The box that sends an event, or records what staff told the person.

import { form, toast } from "./controls.js";
import { field, h, select } from "./dom.js";

const KINDS = { message: "As the person", signal: "As a signal", staff: "As staff" };
const POLICIES = { steer: "Join it", queue: "Wait for the next", collect: "Wait for quiet" };
const HINTS = {
  message: "Write to the agent",
  signal: "Tell the agent what happened in the application",
  staff: "Record what staff told the person. newt does not deliver it",
};

// randomUUID exists only on https and localhost.
const newId = () => `console-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;

export function composer(session, drafts, onSent) {
  const oninput = () => drafts.set(session.key, text.value);
  const text = h("textarea", {
    "aria-label": "Message",
    placeholder: HINTS.message,
    rows: 1,
    dir: "auto",
    oninput,
    onkeydown,
  });
  const kind = select(KINDS, { "aria-label": "Send", onchange: adapt });
  const policy = select(POLICIES);
  const at = h("input", { type: "datetime-local" });
  const options = h(
    "div.options",
    { hidden: true },
    field("If a turn is running", policy),
    field("Deliver at", at),
  );
  const toggle = h(
    "button.quiet",
    { type: "button", "aria-expanded": "false", onclick: toggleOptions },
    "Options",
  );
  let unconfirmed = null;

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    element.requestSubmit();
  }

  function adapt() {
    text.placeholder = HINTS[kind.value];
    toggle.hidden = kind.value === "staff";
    options.hidden = toggle.hidden || toggle.ariaExpanded === "false";
    if (options.hidden) [policy.value, at.value] = ["steer", ""]; // what is out of sight has no effect
  }

  function toggleOptions() {
    toggle.ariaExpanded = options.hidden;
    adapt();
  }

  function request() {
    if (kind.value === "staff") return ["history", { text: text.value, role: "assistant", file_held: true }];
    const due = at.value ? new Date(at.value).toISOString() : undefined;
    return ["events", { text: text.value, kind: kind.value, policy: policy.value, deliver_at: due }];
  }

  async function send() {
    if (!text.value.trim()) return;
    const [route, body] = request();
    // A request that failed may have been stored. With the same id, sending it again cannot double it.
    const signature = JSON.stringify(body);
    if (unconfirmed?.signature !== signature) unconfirmed = { signature, id: newId() };
    await session.post([route], { id: unconfirmed.id, ...body });
    unconfirmed = null;
    if (text.value.startsWith(body.text)) text.value = text.value.slice(body.text.length);
    at.value = "";
    oninput();
    if (body.deliver_at) toast("The timer is set.");
    session.refresh().then(onSent);
  }

  text.value = drafts.get(session.key) ?? "";
  const bar = h("div.line", null, kind, toggle, h("span.grow"), h("button.primary", null, "Send"));
  const element = form(".composer", send, text, options, bar);
  return element;
}
