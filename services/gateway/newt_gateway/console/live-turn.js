// Draws the running turn from its frames, until history has it.

import { badge, fill, h } from "./dom.js";
import { duration } from "./format.js";
import { askedBadge, bubble, replyBubble } from "./messages.js";

export function liveTurn() {
  const [steps, activity] = [h("div.steps"), h("p.activity")];
  // The element is marked busy, so that a screen reader waits for the whole reply in history.
  const element = h("div.live", { hidden: true, "aria-busy": "true" }, steps, activity);
  const calls = new Map();
  let turn = null;
  let over = false;
  let draft = null; // This holds the bubble and the text node of the reply that is being written.

  function begin(id) {
    [turn, over, draft] = [id, false, null];
    calls.clear();
    fill(steps);
    fill(activity, id && "Working");
    element.hidden = !id;
  }

  function dropDraft() {
    draft?.element.remove();
    draft = null;
  }

  function showCall({ call_id: id, name }, ...state) {
    if (!calls.has(id)) calls.set(id, steps.appendChild(h("div.tool.line")));
    fill(calls.get(id), h("code", null, name), state);
  }

  function end() {
    over = true;
    fill(activity);
  }

  const handlers = {
    turn_started: (frame) => fill(activity, frame.compaction ? "Compacting the history" : "Working"),
    text_delta({ text }) {
      if (!draft) {
        const words = new Text();
        draft = {
          words,
          element: steps.appendChild(bubble("assistant", h("div.prose", { dir: "auto" }, words))),
        };
      }
      draft.words.appendData(text);
    },
    text_reset: dropDraft,
    reply(frame) {
      dropDraft();
      steps.append(replyBubble(frame));
    },
    tool_started: (frame) => showCall(frame, badge("good", "running")),
    tool_progress: (frame) => showCall(frame, badge("good", "running"), h("span.clip", null, frame.message)),
    tool_finished: (frame) =>
      showCall(
        frame,
        frame.asked ? askedBadge() : frame.is_error && badge("warn", "did not succeed"),
        duration(frame.duration_ms),
      ),
    turn_completed: end,
    turn_failed() {
      dropDraft();
      end();
    },
  };

  function take(frame) {
    if (!Object.hasOwn(handlers, frame.type)) return;
    if (frame.turn !== turn || over) begin(frame.turn);
    handlers[frame.type](frame);
  }

  return { element, take, state: () => ({ turn, over }), clear: () => begin(null) };
}
