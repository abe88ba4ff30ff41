// Small pieces that several pages use.

import { h } from "../dom.js";
import { ago, moment } from "../words.js";

export const when = (time) => h("time", { datetime: time, title: moment(time) }, ago(time));
export const digest = (text) => h("code", { title: text }, text.slice(0, 12));
export const empty = (title, ...content) => h("section.card.empty", null, h("h2", null, title), h("p", null, content));
export const section = (title, ...content) => h("section", { "data-key": title }, h("h3", null, title), content);

export function heading(title, about, ...actions) {
  const text = h("div", null, h("h1", null, title), about && h("p.muted", null, about));
  return h("div.heading", { "data-key": "heading" }, text, h("div.actions", null, actions));
}

/** Pairs of a name and what to show for it. Those with nothing to show are left out. */
export function facts(pairs) {
  const shown = pairs.filter(([, content]) => content);
  return h("dl.facts", null, shown.map(([name, content]) => h("div", null, h("dt", null, name), h("dd", null, content))));
}

/** It scrolls sideways where it does not fit. */
export function table(name, titles, rows) {
  const head = h("thead", null, h("tr", null, titles.map((title) => h("th", { scope: "col" }, title))));
  return h("div.scroll", { "data-key": name, tabindex: 0 }, h("table", { "aria-label": name }, head, h("tbody", null, rows)));
}

export const row = (key, ...cells) => h("tr", { "data-key": key }, cells.map((cell) => h("td", null, cell)));

/** `options` are pairs of a value and its text. A choice leads to the address that `linkTo` gives for it. */
export function chooser(name, chosen, options, linkTo) {
  const each = options.map(([value, text]) => h("option", { value, selected: value === (chosen ?? "") }, text));
  const onchange = (event) => location.assign(linkTo(event.target.value));
  return h("label.chooser", { "data-key": name }, h("span", null, name), h("select", { onchange, "aria-label": name }, each));
}

/** A box for words to look for. `handlers` are its `oninput` or its `onchange`, which are given the text. */
export function searchBox(name, text, { oninput, onchange }) {
  const given = (handler) => handler && ((event) => handler(event.target.value.trim()));
  const properties = { type: "search", value: text, spellcheck: "false", oninput: given(oninput), onchange: given(onchange) };
  return h("label.chooser", { "data-key": name }, h("span", null, name), h("input", properties));
}

export function pager(text, ...links) {
  const buttons = links.map(([name, href]) => href && h("a.button", { href, "data-key": name }, name));
  return buttons.some(Boolean) && h("div.pager", { "data-key": "pager" }, h("span.muted", null, text), buttons);
}
