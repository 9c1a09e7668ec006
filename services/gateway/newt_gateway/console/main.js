// The entry point: the sign-in page, or the workspace of the agent that this tab is signed in to.

import { Api } from "./api.js";
import { fill } from "./dom.js";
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

function enter({ agent, token }) {
  sessionStorage.setItem(STORED, JSON.stringify({ agent, token }));
  const stay = new AbortController();
  const leave = (reason) => {
    if (stay.signal.aborted) return;
    stay.abort();
    sessionStorage.removeItem(STORED);
    signIn(agent, reason);
  };
  const api = new Api(agent, token, () => leave("The gateway no longer takes that token."));
  fill(
    app,
    workspace(api, () => leave(), stay.signal),
  );
}

const stored = sessionStorage.getItem(STORED);
if (stored) enter(JSON.parse(stored));
else signIn();
