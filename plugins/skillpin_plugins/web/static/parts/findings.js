// What skillpin has found in the project: its faults, and the changes between two versions.

import { h } from "../dom.js";
import { sentence } from "../words.js";
import { notice } from "./status.js";

export const fileAndLine = ({ file, line }) => [file, line].filter(Boolean).join(":");

export function fault(each) {
  return notice(
    each.severity === "error" ? "failed" : "degraded",
    [sentence(each.severity), ": ", h("span.text", null, each.message)],
    h("p.about", null, h("code", null, fileAndLine(each)), h("code", null, each.code)),
    each.excerpt && h("pre", null, each.excerpt),
    each.hint && h("p.text", null, each.hint),
  );
}

/** The `changes` of `skillpin diff`. */
export function changeList(changes) {
  if (!changes.length) return h("p.muted", null, "The contract and the code are the same.");
  return h("ul.bare", null, changes.map(({ bump, message }) => h("li", null, h("span.tag", null, bump), " ", message)));
}
