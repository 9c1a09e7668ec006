// Shows the files that came with a message. They need the token, so they are fetched and not linked.

import { action } from "./controls.js";
import { h } from "./dom.js";
import { size } from "./format.js";

// SVG is left out because it can hold scripts.
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const PATIENCE_MS = 300_000;

/** Removes the line by which history names each file, in either of its forms, and keeps a recording's transcript. */
export const withoutMarkers = (text, files = []) =>
  files
    .map(({ id, name, media_type: type }) => `[file: files/${id}/${name} (${type})`)
    .flatMap((start) => [`${start}]`, `${start}. read_file shows it]`])
    .reduce((rest, marker) => rest.replace(marker, "").trim(), text);

export function fileList(session, files = []) {
  return files.map(({ id, name, media_type: type, bytes }) => {
    // The sender's media type is never used as it is, or the browser could run the file as this site's page.
    async function addressAs(safeType) {
      const response = await session.open(["files", id], AbortSignal.timeout(PATIENCE_MS));
      return URL.createObjectURL(new Blob([await response.blob()], { type: safeType }));
    }

    async function save() {
      const href = await addressAs("application/octet-stream");
      h("a", { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), PATIENCE_MS);
    }

    async function view() {
      const src = await addressAs(type);
      const done = () => URL.revokeObjectURL(src);
      element.append(h("img", { src, alt: name, onload: done, onerror: done }));
      show.remove();
    }

    const show = PICTURES.includes(type) && action("Show", view, ".quiet");
    const about = [h("b.clip", { title: type }, name), h("span.figure", null, size(bytes))];
    const element = h("div.file", null, h("div.line", null, about, show, action("Download", save, ".quiet")));
    return element;
  });
}
