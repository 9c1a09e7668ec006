// These helpers decide when background work runs.

/** Wraps `work` so that it never runs twice at once. Calls during a run share one more run after it. */
export function coalesced(work) {
  let last = Promise.resolve();
  let waiting = null;
  const run = () => {
    waiting = null;
    return work();
  };
  return () => (last = waiting ??= last.then(run, run));
}

/** Calls `work` every so often while the tab is in view, and when it comes back, until `signal` aborts. */
export function poll(work, ms, signal) {
  const tick = () => document.hidden || work();
  const timer = setInterval(tick, ms);
  document.addEventListener("visibilitychange", tick, { signal });
  signal.addEventListener("abort", () => clearInterval(timer));
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
