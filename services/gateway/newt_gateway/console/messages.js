// How a message and a tool call look in the conversation.

import { badge, h } from "./dom.js";
import { time } from "./format.js";
import { code, json, prose } from "./text.js";

const SPEAKERS = { user: "Person", assistant: "Agent", signal: "Signal" };
// The API does not say which tool answers the person, so this goes by names, as `newt chat` does.
const SENDS = /(?:^|[_.-])(?:send|reply|respond|say|tell|notify)(?:$|[_.-])/i;
const WORDS = ["text", "message", "body", "content"];

export const bubble = (speaker, content, remark) =>
  h(`div.message.${speaker}`, null, h("small", null, SPEAKERS[speaker], remark && [" · ", remark]), content);

/** An error, a question or an unknown outcome: only the turn's record tells them apart. */
export const notOk = () => badge("warn", "not ok");

/** `results` has the tool results by call id. They are shown with their calls, so they draw nothing here. */
export function message({ entry: { role, parts }, event, results }) {
  const speaker = event?.kind === "signal" ? "signal" : role;
  const draw = (part) => {
    if (part.type === "text") return bubble(speaker, prose(part.text), event && time(event.at));
    if (part.type !== "tool_call") return null;
    const result = results[part.id];
    const sent = result && !result.is_error && messageIn(part);
    return [toolCall(part, result), sent && bubble(speaker, prose(sent), part.name)];
  };
  return h("li", null, parts.map(draw));
}

/** A call with more arguments, such as a recipient, may not be for this person. */
function messageIn({ name, arguments: given }) {
  const [[field, value] = [], ...others] = Object.entries(given);
  return SENDS.test(name) && !others.length && WORDS.includes(field) && typeof value === "string" && value;
}

function toolCall({ name, arguments: given }, result) {
  const gist = result?.content ?? JSON.stringify(given);
  return h(
    "details.tool",
    null,
    h(
      "summary",
      null,
      h("code", null, name),
      result?.is_error && notOk(),
      h("span.clip", null, gist.slice(0, 200)),
    ),
    h("small", null, "Arguments"),
    json(given),
    result && [h("small", null, "Result, as kept in history"), code(result.content)],
  );
}
