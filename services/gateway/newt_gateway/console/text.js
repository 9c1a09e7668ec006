// Showing what people, models and tools wrote.

import { fill, h } from "./dom.js";

const SHOWN_CHARACTERS = 3000;
const ADDRESS = /(https?:\/\/[^\s<>"]*[^\s<>"'.,;:!?)\]])/;

/** A link if it is a plain http(s) address, and otherwise only its text. */
export function link(address) {
  const url = URL.canParse(address) && new URL(address);
  // "https://bank.example@elsewhere.example" does not lead where it seems to.
  if (!url || !["http:", "https:"].includes(url.protocol) || url.username || url.password) return address;
  return h("a", { href: url.href, target: "_blank", rel: "noopener noreferrer" }, address);
}

/** Laying out a megabyte of text takes seconds, so the rest of a long one waits for a click. */
function shortened(element, text, draw) {
  if (text.length <= SHOWN_CHARACTERS) return fill(element, draw(text));
  const label = `Show all ${text.length.toLocaleString("en")} characters`;
  const all = h("button.quiet", { type: "button", onclick: () => fill(element, text) }, label);
  return fill(element, text.slice(0, SHOWN_CHARACTERS), "… ", all);
}

const linked = (text) => text.split(ADDRESS).map((piece, index) => (index % 2 ? link(piece) : piece));

export const prose = (text) => shortened(h("div.prose", { dir: "auto" }), text, linked);

export const code = (text) => shortened(h("pre"), text, String);

export const json = (value) => code(JSON.stringify(value, null, 2));
