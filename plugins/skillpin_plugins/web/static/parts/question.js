// A question, and the form that answers it.

import { h } from "../dom.js";
import { may, route, send } from "../server.js";
import { control, form, labelled, signature } from "./form.js";
import { section } from "./layout.js";
import { badge } from "./status.js";
import { value } from "./value.js";

export const keyOf = (question) => `${question.run} ${question.id}`;

function answering(question, onAnswer) {
  const by = signature();
  const isYesOrNo = question.form.choices?.map((choice) => choice.key).join() === "true,false";
  const answer = isYesOrNo ? null : control(question.form, "Your answer", true);
  const [yes, no] = question.inputs ? ["Approve", "Reject"] : ["Yes", "No"];
  const reason = question.inputs && h("textarea", { class: "text", rows: 1, maxlength: 4000 });
  const buttons = answer
    ? h("button.primary", null, "Send the answer")
    : [h("button.primary", { value: "true" }, yes), h("button", { value: "false" }, no)];
  async function submit(button) {
    const filled = answer ? answer.read() : button.value;
    const why = filled === "false" ? reason?.value : undefined;
    await send("answer", { id: question.run, question: question.id, filled, by: by.read(), reason: why });
    onAnswer?.(question.inputs ? `You ${filled === "true" ? "approved" : "rejected"} this` : "You answered this");
  }
  const field = reason ? labelled("Reason, if you reject it", reason) : answer?.element;
  return form(keyOf(question), submit, field, h("div.submit", null, by.element, buttons));
}

const otherApprover = (starter) =>
  starter ? `Another person than ${starter} must approve it.` : "It needs another approver than its starter, who is not known. It can only be rejected.";

/** `about` says where it comes from. With an `outcome` it is no longer open. */
export function questionCard(question, about, outcome, onAnswer) {
  const [, first, rest] = question.question.trim().match(/^(.{0,300}(?:\n|$))?([^]*)/);
  const whole = route("data", { id: question.run, question: question.id, part: "inputs" });
  const state = outcome ? badge("succeeded", outcome) : badge("paused", question.inputs ? "Needs approval" : "Needs an answer");
  return h(
    "article.card.question",
    { "data-key": keyOf(question), class: outcome && "closed" },
    h("div.line", null, h("span", { role: "status" }, state), h("span.muted", null, about)),
    h("h2.text", null, first?.trim() || "A question"),
    rest.trim() && h("p.text", null, rest.trim()),
    !outcome && question.expires_at && h("p.muted", null, `Expires ${new Date(question.expires_at).toLocaleString()}`),
    question.inputs && section("What you are approving", value(question.inputs, whole, true)),
    !outcome && question.needs_other && h("p.muted", null, otherApprover(question.user)),
    !outcome && (may("answer", question.user) ? answering(question, onAnswer) : h("p.muted", null, "A reviewer can answer this.")),
  );
}
