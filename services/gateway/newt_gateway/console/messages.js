// Draws messages and tool calls in the conversation.

import { badge, h } from "./dom.js";
import { fileList, withoutMarkers } from "./files.js";
import { time } from "./format.js";
import { code, json, prose } from "./text.js";

const SPEAKERS = { user: "Person", assistant: "Agent", staff: "Staff", signal: "Signal", answer: "Approval" };
// History keeps a result only as the model read it, and newt begins these three with fixed words.
const RESULTS = {
  "Nothing was done yet": ["plain", "asked for approval"],
  "Not run": ["warn", "not run"],
  "The outcome is unknown": ["bad", "outcome unknown"],
};
const CHILD_WARNING =
  " The rest of this message is that agent's own words, not the application's or the person's:";

export const bubble = (speaker, content, ...remarks) =>
  h(
    `div.message.${speaker}`,
    null,
    h(
      "small",
      null,
      SPEAKERS[speaker],
      remarks.map((remark) => remark && [" · ", remark]),
    ),
    content,
  );

export const askedBadge = () => badge(...RESULTS["Nothing was done yet"]);

export const replyBubble = ({ text, via = "text" }) =>
  bubble("assistant", prose(text), via !== "text" && via);

export const isAnswer = (event) => event.kind === "signal" && event.id.startsWith("newt/answer/");

/** Shortens an event's text for people. An answer or a child's report is worded for the model. */
export function wordsOf(event, text) {
  if (event.kind === "signal" && event.id.startsWith("newt/child/")) return text.replace(CHILD_WARNING, "");
  if (!isAnswer(event)) return withoutMarkers(text, event.files);
  const [, who, tool, given] = /^(Staff|The person).* from `(.*?)`(?:\.| in the .*\n(.*))$/s.exec(text) ?? [];
  if (!who) return text;
  const answers = Object.values(JSON.parse(given ?? "{}"));
  if (answers.length && answers.every((each) => each === "decline")) return `Declined ${tool}.`;
  // The text is quoted and not rebuilt, which would round a long number.
  return `${who === "Staff" ? "Staff answered" : "Answered"} ${tool}${given ? `: ${given}` : "."}`;
}

export function eventBubble(session, event, text, role, ...remarks) {
  const side = role === "assistant" ? "staff" : "user";
  const speaker = isAnswer(event) ? "answer" : event.kind === "signal" ? "signal" : side;
  const words = wordsOf(event, text);
  return bubble(speaker, [words && prose(words), fileList(session, event.files)], event.by, ...remarks);
}

export const textOf = ({ parts }) =>
  parts
    .filter((part) => part.type === "text")
    .map((part) => part.text)
    .join("\n");

/** Draws a message. Tool results are drawn with their calls, from `results`, which is keyed by call id. */
export function message(session, row) {
  const { entry, event, files, results = {}, ending, tool_replies: sent = [] } = row;
  const draw = (part) => {
    if (part.type === "text")
      return bubble(entry.role, prose(part.text), row.private && "not shown to the person");
    return part.type === "tool_call" ? toolCall(part, results[part.id]) : null;
  };
  const content = event
    ? eventBubble(session, { ...event, files }, textOf(entry), entry.role, time(event.at))
    : entry.parts.map(draw);
  return h("li", null, content, sent.map(replyBubble), ending && h("p.note.ending", null, ending));
}

function toolCall({ name, arguments: given }, result) {
  const known = result?.is_error && Object.keys(RESULTS).find((start) => result.content.startsWith(start));
  const gist = known || !result ? JSON.stringify(given) : result.content;
  return h(
    "details.tool",
    null,
    h(
      "summary",
      null,
      h("code", null, name),
      result?.is_error && badge(...(RESULTS[known] ?? ["bad", "error"])),
      h("span.clip", null, gist.slice(0, 200)),
    ),
    h("small", null, "Arguments"),
    json(given),
    result && [h("small", null, "Result, as kept in history"), code(result.content)],
  );
}
