// This is the client of one agent's event API. It sends the token in a header, and only to this gateway.

const AGENTS = new URL("../v1/agents", import.meta.url).href;
const PATIENCE_MS = 30_000;

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export class Api {
  #token;

  /** `onRefused` is called when the gateway does not take the token. */
  constructor({ agent, token, by }, onRefused = () => {}) {
    this.agent = agent;
    this.by = by || undefined; // History keeps the operator's name with what they write.
    this.onRefused = onRefused;
    // A header holds one byte in each character, so the token is encoded as UTF-8 first.
    this.#token = String.fromCharCode(...new TextEncoder().encode(token));
  }

  /**
   * Sends a request to `path`, a list of segments under the agent. Returns the response, or throws its error.
   */
  async open(method, path, { query = {}, body, signal = AbortSignal.timeout(PATIENCE_MS) } = {}) {
    const url = new URL([AGENTS, ...[this.agent, ...path].map(segment)].join("/"));
    for (const [name, value] of Object.entries(query)) if (value != null) url.searchParams.set(name, value);
    const response = await fetch(url, {
      method,
      signal,
      body: JSON.stringify(body),
      headers: { authorization: `Bearer ${this.#token}`, "content-type": "application/json" },
      redirect: "error",
      cache: "no-store",
    }).catch(unreachable);
    if (response.ok) return response;
    if (response.status === 401) this.onRefused();
    const refusal = await response.json().catch(() => null); // A proxy's error page is not JSON.
    throw new ApiError(refusal?.error ?? `the gateway answered ${response.status}`, response.status);
  }

  async #json(method, path, options) {
    const text = await (await this.open(method, path, options)).text().catch(unreachable);
    return text ? JSON.parse(text, keepLongIntegers) : null;
  }

  /** Returns the calls for the routes under `base`. */
  at(...base) {
    return {
      agent: this.agent,
      by: this.by,
      open: (path, signal) => this.open("GET", [...base, ...path], { signal }),
      put: (path, body) => this.#json("PUT", [...base, ...path], { body }),
      get: (path, query) => this.#json("GET", [...base, ...path], { query }),
      post: (path, body) => this.#json("POST", [...base, ...path], { body }),
      delete: (path) => this.#json("DELETE", [...base, ...path]),
    };
  }
}

function segment(name) {
  // A browser resolves these two even when they are percent-encoded, and would call some other route.
  if (name === "." || name === "..") throw new ApiError(`a browser cannot address the name "${name}"`, 400);
  return encodeURIComponent(name);
}

function unreachable() {
  throw new ApiError("the gateway does not answer", 0);
}

/** Keeps long integers exact, so that whoever approves a call does not see a rounded account number. */
function keepLongIntegers(key, value, context) {
  const rounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return rounded && context ? JSON.rawJSON(context.source) : value;
}
