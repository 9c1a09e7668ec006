// The console starts here. It shows the sign-in page, or the agent that this tab is signed in to.

import { Api } from "./api.js";
import { fill } from "./dom.js";
import { current } from "./route.js";
import { signInPage } from "./sign-in.js";
import { workspace } from "./workspace.js";

// sessionStorage belongs to one tab, and ends with it.
const STORED = "newt.console";
const app = document.getElementById("app");

function signIn(agent, reason) {
  document.title = "newt console";
  fill(app, signInPage(agent, reason, enter));
  app.querySelector(agent ? "[type=password]" : "input").focus();
}

function enter(login) {
  sessionStorage.setItem(STORED, JSON.stringify(login));
  const stay = new AbortController();
  const leave = (reason) => {
    if (stay.signal.aborted) return;
    stay.abort();
    sessionStorage.removeItem(STORED);
    signIn(login.agent, reason);
  };
  const api = new Api(login, () => leave("The gateway no longer takes that token."));
  // An address that names another agent must not open this agent's session of the same key.
  const elsewhere = () => (current("agent") ?? login.agent) !== login.agent;
  if (elsewhere()) return signIn(current("agent"), "This address belongs to another agent.");
  addEventListener("hashchange", () => elsewhere() && (stay.abort(), enter(login)), { signal: stay.signal });
  fill(
    app,
    workspace(api, () => leave(), stay.signal),
  );
}

const stored = sessionStorage.getItem(STORED);
if (stored) enter(JSON.parse(stored));
else signIn(current("agent"));
