// A session's name and state, and what can be done to it as a whole.

import { action, ask, toast } from "./controls.js";
import { fill, h } from "./dom.js";
import { askToFork } from "./fork.js";
import { plural, time, tokens } from "./format.js";
import { badges, webhookError } from "./status.js";
import { prose } from "./text.js";

export function sessionHeader(session) {
  let status = null;
  const post = (verb, body) => session.post([verb], body).finally(session.refresh);

  function resume() {
    if (!status.pending_events) return post("resume");
    const file = h("input", { type: "checkbox" });
    const body = [
      h("p", null, `The agent will answer what was held: ${plural(status.pending_events, "event")}.`),
      h("label.choice", null, file, "Only add them to its history, as already answered"),
    ];
    return ask("Resume this session?", body, "Resume", () => post("resume", { file_held: file.checked }));
  }

  const cancel = action(
    "Cancel turn",
    () => post("cancel").then(() => toast("Cancelling the turn.")),
    ".danger",
  );
  const pause = action("Pause", () => (status.paused ? resume() : post("pause")));
  const buttons = h(
    "div.buttons",
    { hidden: true },
    cancel,
    pause,
    action("Fork", () => askToFork(session)),
  );
  const [state, facts, banners] = [h("span.line"), h("small"), h("div")];
  const connection = h("span.connection", { role: "status" });
  const name = h("div.line", null, h("h1.clip", { title: session.key }, session.key), state, connection);
  const back = h("a.back", { href: "#", "aria-label": "Back to the sessions" }, "‹");
  const element = h(
    "header",
    null,
    h("div.heading", null, back, h("div.grow", null, name, facts), buttons),
    banners,
  );

  function show(newest) {
    status = newest;
    buttons.hidden = !status;
    if (!status) return fill(facts, "This session does not exist yet.");
    cancel.hidden = !status.running;
    fill(pause, status.paused ? "Resume" : "Pause");
    fill(state, badges(status));
    fill(facts, plural(status.turns, "turn"), " · ", tokens(status.usage));
    const retry = status.retry_at && h("small", null, "Next try: ", time(status.retry_at));
    const banner = (error, beside) => error && h("div.banner.bad", null, prose(error), beside);
    return fill(banners, banner(status.last_error, retry), banner(webhookError(status)));
  }

  function showConnection(open) {
    connection.classList.toggle("open", open);
    fill(connection, open ? "Live" : "Reconnecting…");
  }

  return { element, show, connection: showConnection };
}
