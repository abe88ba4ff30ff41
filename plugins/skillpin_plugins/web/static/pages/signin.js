// Asks for the server's token.

import { h } from "../dom.js";
import { form, labelled } from "../parts/form.js";
import { send } from "../server.js";

export function signIn(onSignIn) {
  const token = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const submit = () => send("session", { token: token.value }).then(onSignIn);
  const field = labelled("Token", token, "Whoever runs this server has it, as SKILLPIN_TOKEN.");
  return h("section.card.signin", null, h("h1", null, "Sign in"), form("in", submit, field, h("button.primary", null, "Sign in")));
}
