// Every open question, for people who review but do not program.

import { h } from "../dom.js";
import { empty, heading, pager, when } from "../parts/layout.js";
import { keyOf, questionCard } from "../parts/question.js";
import { get, link } from "../server.js";
import { count, label } from "../words.js";

export const [title, menu] = ["Inbox", "inbox"];

const PAGE = 50;

export function open() {
  // A question keeps its place when it closes, so that no other slides under the pointer.
  const seen = new Map();
  const outcomes = new Map();
  let seenAt = 0;
  return async (values) => {
    const offset = Number(values.offset ?? 0);
    const { questions, total } = await get("inbox", values);
    if (offset !== seenAt) seen.clear();
    seenAt = offset;
    for (const question of questions) seen.set(keyOf(question), question);
    const waiting = new Set(questions.map(keyOf));
    const cards = [...seen].map(([key, question]) => {
      const run = h("a", { href: link("run", { id: question.run }) }, label(question.flow.split("@")[0]));
      const outcome = outcomes.get(key) ?? (!waiting.has(key) && "No longer waiting here");
      return questionCard(question, [run, ", started ", when(question.started_at)], outcome, (text) => outcomes.set(key, text));
    });
    const content = h(
      "div.narrow",
      null,
      heading("Inbox", total ? `${count(total, "question")} to answer, the oldest first.` : "Nothing is waiting."),
      cards.length ? cards : empty("All done", "When a run needs an answer or an approval, it shows here."),
      pager(
        "",
        ["Older", offset > 0 && link("inbox", { offset: Math.max(offset - PAGE, 0) })],
        ["Newer", offset + PAGE < total && link("inbox", { offset: offset + PAGE })],
      ),
    );
    return { content, seconds: 1.5, shown: () => scrollTo(0, 0) };
  };
}
