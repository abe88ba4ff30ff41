// A question: the form that answers it, or what has become of it.

import { h } from "../dom.js";
import { Refusal, get, link, refresh, send } from "../server.js";
import { label, moment, person, place } from "../words.js";
import { controls } from "./controls.js";
import { draft } from "./drafts.js";
import { form, labelled, signature } from "./form.js";
import { when } from "./layout.js";
import { badge, notice } from "./status.js";
import { value } from "./value.js";

const TOO_LATE = ["unknown-question", "expired"];
const keyOf = (question) => `${question.run} ${question.id}`;
const verbOf = ({ is_approval, answer }) => (!is_approval ? "Answered" : answer.value ? "Approved" : "Rejected");

/** Who gave an answer. A rejection has the shape and the colour of a failure. */
export const verdict = (answer) => badge(verbOf(answer) === "Rejected" ? "failed" : "succeeded", `${verbOf(answer)} by ${person(answer.by)}`);

/** The reason of a rejection, or the value of an answer. */
export function answerDetails(answer, run, id) {
  if (answer.is_approval) return answer.reason && h("p.text", null, `Reason: ${answer.reason}`);
  return value("The answer", answer.answer, { id: run, question: id, part: "answer" }, true);
}

function reasonField(saved) {
  const input = h("textarea", { maxlength: 4000, oninput: () => saved.save(input.value) }, saved.read());
  const element = labelled("Reason, if you reject it", input);
  element.dataset.path = '["reason"]';
  return { element, read: () => input.value.trim() };
}

/** It notes in `card` what was sent, and whether that came too late. */
function answering(card) {
  const { question } = card;
  const by = signature();
  const saved = draft(keyOf(question));
  const isYesOrNo = question.form.choices?.map((choice) => choice.key).join() === "true,false";
  const answer = !isYesOrNo && controls(question.form, saved);
  const reason = question.inputs && reasonField(saved);
  const [yes, no] = question.inputs ? ["Approve", "Reject"] : ["Yes", "No"];
  const buttons = answer
    ? h("button.primary", null, "Send the answer")
    : [!question.is_barred && h("button.primary", { value: "true" }, yes), h("button", { value: "false" }, no)];
  async function submit(button) {
    const filled = answer ? (answer.read() ?? null) : button.value;
    if (filled === "true" && reason?.read()) {
      throw new Refusal(0, { fields: [{ path: ["reason"], message: "A reason goes only with a rejection. Remove it to approve." }] });
    }
    try {
      await send("answer", { id: question.run, question: question.id, filled, by: by.read(), reason: reason?.read() });
    } catch (error) {
      if (!TOO_LATE.includes(error.code)) throw error;
      card.isTooLate = true;
    }
    card.sent = { choice: isYesOrNo ? filled === "true" : undefined };
    saved.forget();
    refresh();
  }
  return form(keyOf(question), submit, answer?.element, reason?.element, h("div.submit", null, by.element, buttons));
}

function whoMay({ may_answer, is_barred, user }) {
  if (!may_answer) return h("p.muted", null, "A reviewer can answer this.");
  if (!is_barred) return null;
  const who = user ? `Another signed-in person than ${user} must approve it.` : "It needs another approver than its starter, who is not known.";
  return h("p.muted", null, `${who} You can only reject it.`);
}

function state({ question, outcome, sent }) {
  if (outcome?.answer) return verdict(outcome.answer);
  if (outcome?.status === "cancelled") return badge("cancelled", "Its run was cancelled");
  if (outcome) return badge("cancelled", new Date(question.expires_at ?? NaN) <= Date.now() ? "Expired" : "Withdrawn without an answer");
  if (sent) return badge("running", "Sent");
  return badge("paused", question.inputs ? "Needs approval" : "Needs an answer");
}

function notTaken({ question, outcome, sent, isTooLate }) {
  const { answer } = outcome;
  const isOverruled = sent && (!answer || (sent.choice !== undefined && sent.choice !== answer.answer.value));
  if (!isTooLate && !isOverruled) return null;
  const yours = !question.inputs ? "answer" : sent.choice ? "approval" : "rejection";
  const why = answer ? `${person(answer.by)} had ${verbOf(answer).toLowerCase()} this at ${moment(answer.at)}.` : "The question had closed.";
  return h("div", { role: "alert" }, notice("failed", `Your ${yours} was not taken`, h("p", null, why)));
}

function rejections({ rejections }) {
  const each = rejections.map(({ by, at, reason }) => h("p.text", null, `${person(by)}, `, when(at), reason && `: ${reason}`));
  return each.length > 0 && notice("degraded", "It has been rejected before", each);
}

function origin(question, isInItsRun) {
  const step = h("a", { href: link("run", { id: question.run, step: question.step }) }, place(question.step));
  if (isInItsRun) return ["Step ", step];
  const run = h("a", { href: link("run", { id: question.run }) }, label(question.flow.split("@")[0]));
  return [run, " ", h("code", null, question.run), ", step ", step, ", started ", when(question.started_at), question.user && ` by ${question.user}`];
}

function render(card, isInItsRun) {
  const { question, outcome, sent } = card;
  const [, first, rest] = question.question.trim().match(/^(.{0,300}(?:\n|$))?([^]*)/);
  const source = { id: question.run, part: "inputs" };
  const runInputs = !isInItsRun && question.run_inputs && value("The run's inputs", question.run_inputs, source, true);
  const open = () => [
    question.expires_at && h("p.muted", null, `Expires ${moment(question.expires_at)}`),
    whoMay(question),
    question.may_answer && !sent && answering(card),
  ];
  return h(
    "article.card.question",
    { "data-key": keyOf(question), class: outcome && "closed" },
    h("div.line", { "data-key": "state" }, h("span", { role: "status" }, state(card)), h("p.muted", null, origin(question, isInItsRun))),
    h("h2.text", null, first?.trim() || "A question"),
    rest.trim() && h("p.text", null, rest.trim()),
    outcome && notTaken(card),
    outcome?.answer && answerDetails(outcome.answer, question.run, question.id),
    rejections(question),
    question.inputs && value(outcome ? "What it was for" : "What you are approving", question.inputs, { ...source, question: question.id }, true),
    runInputs,
    !outcome && open(),
  );
}

/**
 * Gives a function that is called with the open questions of a page, again and again, and gives their cards.
 * A card keeps its place once it is shown, so that no other slides under the pointer, and nothing typed is lost.
 */
export function questionCards({ isInItsRun }) {
  const cards = new Map();
  return async (questions) => {
    for (const question of questions) {
      if (!cards.has(keyOf(question))) cards.set(keyOf(question), {});
      cards.get(keyOf(question)).question = question;
    }
    const listed = new Set(questions.map(keyOf));
    // The list and a question's own state are read at different times, so only the latter is believed.
    const isInDoubt = ({ outcome, sent }, isListed) => (outcome ? !outcome.answer && (isListed || outcome.is_open) : sent || !isListed);
    const inDoubt = [...cards].filter(([key, card]) => isInDoubt(card, listed.has(key)));
    await Promise.all(
      inDoubt.map(async ([, card]) => {
        const outcome = await get("question", { id: card.question.run, question: card.question.id });
        card.outcome = outcome.is_open && !card.isTooLate ? null : outcome;
      }),
    );
    return [...cards.values()].map((card) => render(card, isInItsRun));
  };
}
