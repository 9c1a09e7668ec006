// This page asks for an agent and its token.

import { Api } from "./api.js";
import { form } from "./controls.js";
import { field, h, logo } from "./dom.js";

export function signInPage(lastAgent, reason, enter) {
  const plain = { required: true, autocapitalize: "off", spellcheck: "false" };
  const agent = h("input", { ...plain, autocomplete: "username", value: lastAgent });
  const token = h("input", { ...plain, autocomplete: "current-password", type: "password" });
  const by = h("input", { autocomplete: "name", maxlength: 50 });

  async function submit() {
    const given = { agent: agent.value.trim(), token: token.value.trim().replace(/^Bearer\s+/i, "") };
    try {
      await new Api(given).at().get(["sessions"], { limit: 1 });
    } catch (error) {
      throw error.status === 401 ? new Error("There is no such agent, or that is not its token") : error;
    }
    enter({ ...given, by: by.value.trim() });
  }

  const content = [
    h("h1.brand", null, logo(), "newt console"),
    reason && h("p.banner.warn", { role: "alert" }, reason),
    field("Agent", agent, "Its name in server.toml."),
    field("Token", token, "The value of its token_env. It is kept in this tab only."),
    field("Your name (optional)", by, "History keeps it with your replies and approvals."),
    h("button.primary", null, "Sign in"),
  ];
  return h("main.sign-in", null, form(".card.stack", submit, content));
}
