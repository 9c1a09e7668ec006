// Follows a session's live feed. EventSource cannot send a header, so this reads the stream itself.

import { sleep } from "./pace.js";

const RETRY_MS = 1000;

/** Calls `onFrame(frame, id)` until `signal` aborts, resuming after every break. */
export async function follow(api, key, cursor, { onFrame, onConnection, signal }) {
  while (!signal.aborted) {
    // A browser allows six connections to a host, so tabs in the background give theirs up.
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
      continue;
    }
    const attempt = new AbortController();
    document.addEventListener("visibilitychange", () => attempt.abort(), { signal: attempt.signal });
    try {
      const options = { query: { cursor }, signal: AbortSignal.any([signal, attempt.signal]) };
      const response = await api.open("GET", ["sessions", key, "live"], options);
      onConnection(true);
      for await (const { id, data } of events(response.body)) {
        cursor = id ?? cursor;
        if (data) onFrame(JSON.parse(data), id && Number(id));
      }
    } catch {
      // Reconnect after any error. The status request will show the cause.
    }
    attempt.abort();
    onConnection(false);
    await sleep(RETRY_MS);
  }
}

async function* events(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      yield Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/s, 2)));
    }
  }
}
