// This dialog copies a session's history into a new session.

import { ask, toast } from "./controls.js";
import { field, h } from "./dom.js";
import { plural } from "./format.js";
import { go } from "./route.js";

/** Opens the dialog. If `turn` is given, the copy ends after that turn. */
export function askToFork(session, turn) {
  const into = h("input", { required: true, value: `${session.key}-fork`, autocapitalize: "off" });
  const words = `The new session gets the history${turn ? " up to the end of this turn" : ""}, and no events or timers.`;
  const rehearsal = h("input", { type: "checkbox" });
  const body = [
    h("p", null, words),
    field("New session key", into),
    h("label.choice", null, rehearsal, "As a rehearsal, which makes no durable or outward call"),
  ];
  ask("Fork this session", body, "Fork", async () => {
    const how = { into: into.value.trim(), through_turn: turn, rehearsal: rehearsal.checked };
    const forked = await session.post(["fork"], how);
    toast(`Copied ${plural(forked.history_entries, "message")}.`);
    go(forked.key);
  });
  into.select();
}
