// A stored file: its name, a preview of a picture or a text, and a link to download it.

import { h } from "../dom.js";
import { get, route } from "../server.js";
import { size } from "../words.js";
import { markdown } from "./markdown.js";

const PICTURE = /^image\/(png|jpeg|gif|webp|avif|bmp|svg\+xml)\b/;
const TEXT = /^text\/|[/+](json|xml|yaml)\b/;
const MOST_PICTURE_BYTES = 20_000_000;

export function isFile(value) {
  const hasNames = [value.$file, value.name, value.media_type].every((each) => typeof each === "string");
  return hasNames && typeof value.size === "number" && Object.keys(value).length === 4;
}

function picture(stored, address) {
  const onerror = (event) => event.target.replaceWith(h("p.muted", null, "This picture cannot be shown."));
  return h("div", { "data-key": address, "data-keep": true }, h("img", { src: address, alt: stored.name, loading: "lazy", onerror }));
}

function text(stored, query) {
  const content = h("div", null, "Loading…");
  async function ontoggle(event) {
    if (!event.target.open) return;
    try {
      const { text, is_cut } = await get("text", query);
      const shown = stored.media_type.startsWith("text/markdown") ? markdown(text) : h("pre", null, text);
      content.replaceChildren(h("div", null, shown, is_cut && h("p.cut", null, "This is only its start.")));
    } catch (error) {
      content.replaceChildren(h("p.problem", null, error.message));
    }
  }
  return h("details", { "data-key": route("text", query), "data-keep": true, ontoggle }, h("summary", null, "Preview"), content);
}

/** `source` says of which value it is a part, as the route `data` takes it. */
export function file(stored, source) {
  const query = { ...source, sha256: stored.$file, name: stored.name };
  const address = route("file", query);
  const name = h("a.text", { href: address, download: stored.name }, stored.name);
  const isPicture = PICTURE.test(stored.media_type) && stored.size <= MOST_PICTURE_BYTES;
  return h(
    "div.file",
    null,
    h("p", null, name, h("span.muted", null, ` ${stored.media_type}, ${size(stored.size)}`)),
    isPicture ? picture(stored, address) : TEXT.test(stored.media_type) && text(stored, query),
  );
}
