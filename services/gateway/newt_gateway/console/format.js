// Numbers and times, as people read them.

import { h } from "./dom.js";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const compact = (number = 0) => COMPACT.format(number).replace("K", "k");

export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function duration(ms) {
  if (ms < 1000) return `${ms} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

/** In percent, rounded down: 100 means all of it. Turn records leave out a count of 0. */
export const cachedShare = ({ input_tokens: input, cached_tokens: cached = 0 }) =>
  input ? Math.floor((100 * cached) / input) : 0;

export const tokens = (usage) =>
  usage.input_tokens
    ? `${compact(usage.input_tokens)} in · ${cachedShare(usage)}% cached · ${compact(usage.output_tokens)} out`
    : "no tokens";

/** In the browser's time zone, with the date unless it is today. */
export function time(iso) {
  const date = new Date(iso);
  const today = date.toDateString() === new Date().toDateString();
  const style = today ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" };
  return h("time", { datetime: iso, title: iso }, date.toLocaleString(undefined, style));
}
