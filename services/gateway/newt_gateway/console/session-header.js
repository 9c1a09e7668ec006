// Draws a session's name and state, and the actions on the whole session.

import { action, ask, toast } from "./controls.js";
import { fill, h } from "./dom.js";
import { askToFork } from "./fork.js";
import { plural, time, tokens } from "./format.js";
import { isAnswer, wordsOf } from "./messages.js";
import { sessionLink, sourceLink, tenantAddress } from "./route.js";
import { badges, webhookError } from "./status.js";
import { prose } from "./text.js";

export function sessionHeader(session) {
  let status = null;
  const post = (verb, body) => session.post([verb], body).finally(session.refresh);

  async function resume() {
    const { events } = await session.get(["events"], { limit: 1000 });
    const held = events.filter((event) => !event.taken);
    if (!held.length) return post("resume");
    const work = held.filter((event) => isAnswer(event) || event.deliver_at);
    const name = (event) => (isAnswer(event) ? "" : "Timer: ") + wordsOf(event, event.text);
    const others = held.length - work.length;
    const file = h("input", { type: "checkbox" });
    const body = [
      others && [
        h("p", null, `The agent will answer what was held: ${plural(others, "message")}.`),
        h("label.choice", null, file, "Only add the messages to its history, as already answered"),
      ],
      work.length
        ? h(
            "div.banner.warn.stack",
            null,
            h("b", null, "These are carried out whatever you choose. To stop one, withdraw it first."),
            work.map((event) => h("p.name", null, name(event).slice(0, 200))),
          )
        : h(
            "small",
            null,
            "An approval that is answered, or a timer that is due, is carried out either way.",
          ),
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
  const tryNow = action("Try now", () => post("retry").then(() => toast("Trying now.")));
  const dismiss = action("Dismiss", () => session.delete(["error"]).finally(session.refresh));
  const [state, facts, kin, banners] = [h("span.line"), h("small"), h("small.kin"), h("div")];
  const connection = h("span.connection", { role: "status" });
  const name = h(
    "div.line.title",
    null,
    h("h1.clip", { title: session.key }, session.key),
    state,
    connection,
  );
  const back = h("a.back", { href: "#view=sessions", "aria-label": "Back to the sessions" }, "‹");
  const element = h(
    "header",
    null,
    h("div.heading", null, back, h("div.grow", null, name, facts, kin), buttons),
    banners,
  );

  function show(newest) {
    status = newest;
    buttons.hidden = !status;
    if (!status) return fill(facts, "This session does not exist yet.");
    cancel.hidden = !status.running && !status.retry_at && !status.running_children;
    fill(pause, status.paused ? "Resume" : "Pause");
    fill(state, badges(status));
    fill(facts, plural(status.turns, "turn"), " · ", tokens(status.usage));
    fill(
      kin,
      relations(session.agent, status).map((each, index) => [index && " · ", each]),
    );
    const remedy = status.retry_at
      ? h("span.line", null, h("small", null, "Next try: ", time(status.retry_at)), tryNow)
      : !status.running && !status.dead_events && dismiss;
    const banner = (error, beside) => error && h("div.banner.bad", null, prose(error), beside);
    return fill(banners, banner(status.last_error, remedy), banner(webhookError(status)));
  }

  function showConnection(open) {
    connection.classList.toggle("open", open);
    fill(connection, open ? "Live" : "Reconnecting…");
  }

  return { element, show, connection: showConnection };
}

const relations = (agent, status) =>
  [
    status.tenant && ["Tenant ", h("a", { href: tenantAddress(status.tenant) }, status.tenant)],
    status.forked_from && ["Forked from ", sourceLink(agent, status)],
    status.parent && ["A job for ", sessionLink(agent, status.parent.agent, status.parent.session)],
    status.rehearsal && "No durable or outward call, webhook or timer leaves a rehearsal",
  ].filter(Boolean);
