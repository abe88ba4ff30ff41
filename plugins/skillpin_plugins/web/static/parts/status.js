// A status is always a shape and a word, beside its colour.

import { h, svg } from "../dom.js";
import { sentence } from "../words.js";

const RING = "M8 1.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 1 0 0-13";
const SHAPES = {
  succeeded: `${RING}M5.2 8.2l2 2l3.6-4`,
  failed: "M5.3 1.5h5.4l3.8 3.8v5.4l-3.8 3.8H5.3l-3.8-3.8V5.3zM5.8 5.8l4.4 4.4M10.2 5.8l-4.4 4.4",
  running: "M8 1.5a6.5 6.5 0 1 1-6.5 6.5",
  retrying: "M13.5 8a5.5 5.5 0 1 1-1.8-4.1M12.3 1.2v3.2H9.1",
  paused: `${RING}M6.4 5.8v4.4M9.6 5.8v4.4`,
  degraded: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  interrupted: "M9 1.5L3.5 9H8l-1 5.5L12.5 7H8z",
  cancelled: `${RING}M3.5 12.5l9-9`,
  skipped: "M3 4l4 4l-4 4M9 4l4 4l-4 4",
  pending: "M3 8h.1M8 8h.1M13 8h.1",
};

export function icon(status, place) {
  const size = { width: 16, height: 16, viewBox: "0 0 16 16", ...place };
  return svg("svg", { class: `icon ${status}`, "aria-hidden": "true", ...size }, svg("path", { d: SHAPES[status] }));
}

export const badge = (status, text) => h("span.badge", { class: status }, icon(status), text ?? sentence(status));

/** A box that draws attention, in the colour of a status. */
export function notice(status, title, ...content) {
  const body = h("div", null, h("strong", null, title), content);
  return h("div.notice", { class: status, "data-key": status }, icon(status), body);
}
