// The composer is the box that sends an event, or records what staff told the person.

import { action, form, sentence, toast } from "./controls.js";
import { field, h, select, sync } from "./dom.js";

const KINDS = { message: "As the person", signal: "As a signal", staff: "As staff" };
const POLICIES = { steer: "Join it", queue: "Wait for the next", collect: "Wait for quiet" };
const HINTS = {
  message: "Write to the agent",
  signal: "Tell the agent what happened in the application",
  staff: "Record what staff told the person. newt does not deliver it",
};

// randomUUID exists only on https and localhost.
const newId = () => `console-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;

/**
 * Returns the session's composer from `kept`, so that its draft and its sending outlast a visit elsewhere.
 */
export function composerFor(session, kept, onSent) {
  if (!kept.has(session.key)) kept.set(session.key, composer(session));
  return Object.assign(kept.get(session.key), { onSent }).element;
}

function composer(session) {
  const text = h("textarea", { "aria-label": "Message", rows: 1, dir: "auto", onkeydown });
  const kind = select(KINDS, { "aria-label": "Send", onchange: adapt });
  const policy = select(POLICIES);
  const at = h("input", { type: "datetime-local" });
  const options = h("div.options", null, field("If a turn is running", policy), field("Deliver at", at));
  const toggle = h(
    "button.quiet",
    { type: "button", "aria-expanded": "false", onclick: toggleOptions },
    "Options",
  );
  const waiting = h("ol.outbox");
  const outbox = []; // The first message is being sent or has failed, and the others wait for it.
  // A request that failed may have been stored anyway, so its retry uses the same id.
  const doubtful = new Map();
  let sending = false;

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    self.element.requestSubmit();
  }

  function adapt() {
    text.placeholder = HINTS[kind.value];
    toggle.hidden = kind.value === "staff";
    options.hidden = toggle.hidden || toggle.ariaExpanded === "false";
    if (options.hidden) [policy.value, at.value] = ["steer", ""]; // Hidden options must have no effect.
  }

  function toggleOptions() {
    toggle.ariaExpanded = options.hidden;
    adapt();
  }

  async function submit() {
    if (text.value.trim()) {
      const draft = { text: text.value, kind: kind.value, policy: policy.value, at: at.value };
      const id = doubtful.get(JSON.stringify(draft)) ?? newId();
      if (!outbox.some((each) => each.id === id)) outbox.push({ id, draft });
      text.value = at.value = "";
    }
    send();
  }

  async function send() {
    if (sending) return draw();
    sending = true;
    for (let first; (first = outbox[0]); outbox.shift()) {
      first.problem = null;
      draw();
      try {
        await session.post(...request(first, session.by));
      } catch (error) {
        first.problem = sentence(error);
        doubtful.set(JSON.stringify(first.draft), first.id);
        if (!waiting.isConnected) toast(`A message to ${session.key} was not sent.`, "bad");
        break;
      }
      doubtful.delete(JSON.stringify(first.draft));
      if (first.draft.at) toast("The timer is set.");
      self.onSent();
    }
    sending = false;
    draw();
  }

  function takeBack() {
    const { draft } = outbox[0];
    if (text.value.trim()) return toast("Empty the message box first.", "bad");
    outbox.shift();
    [text.value, kind.value, policy.value, at.value] = [draft.text, draft.kind, draft.policy, draft.at];
    toggle.ariaExpanded = draft.policy !== "steer" || draft.at !== "";
    adapt();
    text.focus();
    if (outbox.length) outbox[0].problem = "It was to follow the one that you took back.";
    draw();
  }

  const row = ({ draft, problem }) =>
    h(
      "li",
      null,
      h(
        "div.line",
        null,
        h("span.clip.grow", null, `${KINDS[draft.kind]}: ${draft.text.slice(0, 200)}`),
        problem ? [action("Send again", send), action("Edit", takeBack)] : h("small", null, "Sending…"),
      ),
      problem && h("p.problem", { role: "alert" }, problem),
    );
  const draw = () => sync(waiting, outbox, (each) => each.id, row);

  adapt();
  const bar = h("div.line", null, kind, toggle, h("span.grow"), h("button.primary", null, "Send"));
  const self = { element: form(".composer", submit, waiting, text, options, bar) };
  return self;
}

function request({ id, draft: { text, kind, policy, at } }, by) {
  if (kind === "staff") return [["history"], { id, text, by, role: "assistant", file_held: true }];
  return [["events"], { id, text, kind, policy, deliver_at: at ? new Date(at).toISOString() : undefined }];
}
