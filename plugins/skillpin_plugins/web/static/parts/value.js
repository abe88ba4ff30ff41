// JSON data, laid out for reading, copying and downloading. Text stays text.

import { h } from "../dom.js";
import { get } from "../server.js";
import { label } from "../words.js";
import { file, isFile } from "./file.js";
import { isMarkdown, markdown } from "./markdown.js";

const DEEPEST = 5;
const isNested = (value) => typeof value === "object" && value !== null && !JSON.isRawJSON?.(value);
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

function save(value, name) {
  const suffix = typeof value !== "string" ? "json" : isMarkdown(value) ? "md" : "txt";
  const address = URL.createObjectURL(new Blob([asText(value)], { type: "application/octet-stream" }));
  h("a", { href: address, download: `${name}.${suffix}` }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

/** Buttons that copy and download what `whole()` gives. A page that is neither on TLS nor on this machine cannot copy. */
function tools(name, whole) {
  const button = (text, done, act) => {
    async function onclick(event) {
      const outcome = event.target.parentNode.querySelector("output");
      try {
        await act(await whole());
        outcome.textContent = done;
        setTimeout(() => (outcome.textContent = ""), 3000);
      } catch (error) {
        outcome.textContent = error.message;
      }
    }
    return h("button.small", { type: "button", onclick, "aria-label": `${text} ${name}` }, text);
  };
  const copy = navigator.clipboard && button("Copy", "Copied", (value) => navigator.clipboard.writeText(asText(value)));
  return h("span.value-tools", null, h("output", { "data-keep": true }), copy, button("Download", "", (value) => save(value, name)));
}

/** Lays out one preview. Its methods take a part of the value, and the way to that part. */
class Layout {
  constructor({ value, cuts }, source, isPlain) {
    Object.assign(this, { value, source, isPlain, isWhole: !cuts.length });
    this.cuts = new Set(cuts.map((path) => JSON.stringify(path)));
  }

  async whole() {
    return this.isWhole ? this.value : get("data", this.source);
  }

  part(value, path) {
    const isCut = this.cuts.has(JSON.stringify(path));
    return [isCut && h("p.cut", null, "This is too long to show whole. Download it for the rest."), this.content(value, path, isCut)];
  }

  content(value, path, isCut) {
    if (typeof value === "string") return this.text(value, isCut);
    if (this.isPlain && typeof value === "boolean") return value ? "Yes" : "No";
    if (this.isPlain && value === null) return h("span.muted", null, "(none)");
    if (!isNested(value)) return h("code.literal", null, JSON.stringify(value));
    if (isFile(value)) return file(value, this.source);
    if (!Object.keys(value).length) return !isCut && h("span.muted", null, Array.isArray(value) ? "(empty list)" : "(nothing)");
    if (path.length >= DEEPEST && this.isWhole) return h("pre", null, JSON.stringify(value, null, 2));
    if (!Array.isArray(value)) return h("dl", null, Object.entries(value).map(([name, part]) => this.field(name, part, path)));
    return h("ol", { start: this.isPlain ? 1 : 0 }, value.map((part, index) => h("li", null, this.part(part, [...path, index]))));
  }

  /** Markdown can hide words, so what is to be approved is never rendered. */
  text(text, isCut) {
    if (!text) return !isCut && h("span.muted", null, "(empty text)");
    if (this.isPlain || !isMarkdown(text)) return h("span.text", null, text);
    return [markdown(text), h("details", null, h("summary", null, "As it is written"), h("pre", null, text))];
  }

  field(name, value, path) {
    const isLong = isNested(value) ? Object.keys(value).length > 0 : typeof value === "string" && (value.length > 200 || value.includes("\n"));
    const hasTools = isLong && !path.length && !(isNested(value) && isFile(value));
    const own = hasTools && tools(name, async () => (await this.whole())[name]);
    const term = h("dt", null, h("span", null, this.isPlain ? label(name) : name), own);
    return h("div", { class: isLong && "nested" }, term, h("dd", null, this.part(value, [...path, name])));
  }
}

/**
 * A section that shows a preview. `source` says where all of it is, as the route `data` takes it.
 * `isPlain` is for people who do not program.
 */
export function value(title, preview, source, isPlain = false) {
  const layout = new Layout(preview, source, isPlain);
  const head = h("div.line", null, h("h3", null, title), tools(title.toLowerCase(), () => layout.whole()));
  const scrolling = !isPlain && { tabindex: 0, role: "group", "aria-label": title };
  return h("section.data", { "data-key": title }, head, h("div.value", { class: isPlain && "plain", ...scrolling }, layout.part(preview.value, [])));
}
