// Offers the ways to sign in: the identity provider, and a token.

import { h } from "../dom.js";
import { form, labelled } from "../parts/form.js";
import { send, session } from "../server.js";

const REFUSALS = new Map([
  ["stale", "That sign-in took too long, or was begun elsewhere. Try again."],
  ["declined", "The provider has not let you in."],
  ["failed", "The provider's answer could not be verified. The server's log says why."],
  ["role", "You have no role that opens the web view. Ask for the role viewer or reviewer."],
]);

function atProvider(isRefused) {
  async function submit() {
    const page = isRefused ? location.href.split("#")[0] : location.href;
    location.assign((await send("login", { page })).url);
  }
  return form("provider", submit, h("button.primary", null, `Continue with ${session.provider}`));
}

function withToken(onSignIn) {
  const token = h("input", { type: "password", required: true, autocomplete: "current-password", "data-invalid": "Fill in Token." });
  const submit = () => send("session", { token: token.value }).then(onSignIn);
  const field = labelled("Token", token, "Whoever runs this server can give you one.");
  return form("in", submit, field, h(session.provider ? "button" : "button.primary", null, "Sign in"));
}

export function signIn(onSignIn) {
  const refusal = REFUSALS.get(location.hash.match(/[?&]refused=(\w+)/)?.[1]);
  return h(
    "section.card.signin",
    null,
    h("h1", null, "Sign in"),
    refusal && h("p.problem", { role: "alert" }, refusal),
    session.provider && atProvider(Boolean(refusal)),
    (session.has_tokens || !session.provider) && withToken(onSignIn),
  );
}
