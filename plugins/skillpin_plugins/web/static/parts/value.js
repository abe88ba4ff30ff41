// JSON data, laid out for reading. Text stays text.

import { h } from "../dom.js";
import { label } from "../words.js";

const DEEPEST = 5;
const isNested = (value) => typeof value === "object" && value !== null && !JSON.isRawJSON?.(value);

function laidOut(value, isPlain, depth) {
  if (typeof value === "string") return value ? h("span.text", null, value) : h("span.muted", null, "(empty text)");
  if (isPlain && typeof value === "boolean") return value ? "Yes" : "No";
  if (isPlain && value === null) return h("span.muted", null, "(none)");
  if (!isNested(value)) return h("code.literal", null, JSON.stringify(value));
  const entries = Object.entries(value);
  if (!entries.length) return h("span.muted", null, Array.isArray(value) ? "(empty list)" : "(nothing)");
  if (depth === DEEPEST) return h("pre", null, JSON.stringify(value, null, 2));
  const inner = (part) => laidOut(part, isPlain, depth + 1);
  if (Array.isArray(value)) return h("ol", { start: isPlain ? 1 : 0 }, value.map((part) => h("li", null, inner(part))));
  const fields = entries.map(([name, part]) => {
    const term = h("dt", null, isPlain ? label(name) : name);
    return h("div", { class: isNested(part) && Object.keys(part).length > 0 && "nested" }, term, h("dd", null, inner(part)));
  });
  return h("dl", null, fields);
}

/** `whole` is where to fetch all of a preview that is cut. `isPlain` is for people who do not program. */
export function value(preview, whole, isPlain = false) {
  const download = whole && h("a", { href: whole, download: "data.json" }, "Download all of it");
  return [
    preview.is_cut && h("p.cut", null, "This is too long to show, so here is only its start. ", download),
    h("div.value", { class: isPlain && "plain" }, laidOut(preview.value, isPlain, 0)),
  ];
}
