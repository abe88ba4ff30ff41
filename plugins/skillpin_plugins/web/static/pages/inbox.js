// Every open question, for people who review but do not program.

import { h } from "../dom.js";
import { empty, heading, pager } from "../parts/layout.js";
import { questionCards } from "../parts/question.js";
import { get, link } from "../server.js";
import { count } from "../words.js";

export const [title, menu] = ["Inbox", "inbox"];

const PAGE = 50;

export function open() {
  let shown = {};
  return async (values) => {
    const offset = Number(values.offset ?? 0);
    if (offset !== shown.offset) shown = { offset, cardsOf: questionCards({ isInItsRun: false }) };
    const { cardsOf } = shown;
    const { questions, total } = await get("inbox", values);
    const cards = await cardsOf(questions);
    const none = total
      ? empty("No question is this far down", h("a", { href: link("inbox") }, "Go to the oldest"))
      : empty("All done", "When a run needs an answer or an approval, it shows here.");
    const content = h(
      "div.narrow",
      null,
      heading("Inbox", total ? `${count(total, "question")} to answer, the oldest first.` : "Nothing is waiting."),
      cards.length ? cards : none,
      pager(
        "",
        ["Older", offset > 0 && link("inbox", { offset: Math.max(offset - PAGE, 0) })],
        ["Newer", offset + PAGE < total && link("inbox", { offset: offset + PAGE })],
      ),
    );
    return { content, seconds: 1.5, shown: () => scrollTo(0, 0) };
  };
}
