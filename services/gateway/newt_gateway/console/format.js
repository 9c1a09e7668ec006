// Formats numbers and times for people to read.

import { h } from "./dom.js";

export const count = (number = 0) => number.toLocaleString("en");

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const dollars = (usd) =>
  usd.toLocaleString("en", { style: "currency", currency: "USD", maximumFractionDigits: usd < 1 ? 4 : 2 });

export function size(bytes) {
  if (bytes < 1000) return plural(bytes, "byte");
  return bytes < 999_500 ? `${Math.round(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

export function duration(ms) {
  if (ms < 1000) return `${ms} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

/** Returns the cached percentage, rounded down so that 100 means all. Turn records leave out a count of 0. */
export const cachedShare = ({ input_tokens: input, cached_tokens: cached = 0 }) =>
  input ? Math.floor((100 * cached) / input) : 0;

export const tokens = (usage) =>
  usage.input_tokens
    ? [
        `${count(usage.input_tokens)} in`,
        `${cachedShare(usage)}% cached${usage.cached_tokens ? ` (${count(usage.cached_tokens)})` : ""}`,
        usage.cache_write_tokens && `${count(usage.cache_write_tokens)} written to cache`,
        `${count(usage.output_tokens)} out`,
      ]
        .filter(Boolean)
        .join(" · ")
    : "no tokens";

/** Shows a time in the browser's time zone, with the date unless it is today. */
export function time(iso) {
  const date = new Date(iso);
  const today = date.toDateString() === new Date().toDateString();
  const style = today ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" };
  return h("time", { datetime: iso, title: iso }, date.toLocaleString(undefined, style));
}
