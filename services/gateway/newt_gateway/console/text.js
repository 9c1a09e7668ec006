// Shows the text that people, models and tools wrote.

import { fill, h } from "./dom.js";

const SHOWN_CHARACTERS = 3000;
const ADDRESS = /(https?:\/\/[^\s<>"]+)/;
const OPENERS = { ")": "(", "]": "[" };

/** Returns a link for a plain http(s) address, and only the text for anything else. */
export function link(address) {
  const url = URL.canParse(address) && new URL(address);
  // "https://bank.example@elsewhere.example" does not lead where it seems to.
  if (!url || !["http:", "https:"].includes(url.protocol) || url.username || url.password) return address;
  return h("a", { href: url.href, target: "_blank", rel: "noopener noreferrer" }, address);
}

/** Shows the start of a long text, and the rest after a click, since laying out a megabyte takes seconds. */
function shortened(element, text, draw) {
  if (text.length <= SHOWN_CHARACTERS) return fill(element, draw(text));
  const label = `Show all ${text.length.toLocaleString("en")} characters`;
  const all = h("button.quiet", { type: "button", onclick: () => fill(element, text) }, label);
  return fill(element, text.slice(0, SHOWN_CHARACTERS), "… ", all);
}

/** Links an address in a sentence, without final punctuation or a bracket that it did not open. */
function linkWithin(piece) {
  const open = [];
  let end = 0;
  for (const [index, character] of piece.split("").entries()) {
    if (Object.values(OPENERS).includes(character)) open.push(character);
    else if (character in OPENERS && open.pop() !== OPENERS[character]) break;
    if (!"'.,;:!?".includes(character)) end = index + 1;
  }
  return [link(piece.slice(0, end)), linked(piece.slice(end))];
}

const linked = (text) => text.split(ADDRESS).map((piece, index) => (index % 2 ? linkWithin(piece) : piece));

export const prose = (text) => shortened(h("div.prose", { dir: "auto" }), text, linked);

export const code = (text) => shortened(h("pre"), text, String);

export const json = (value) => code(JSON.stringify(value, null, 2));
