// When each step of one flow ran.

import { h } from "../dom.js";
import { between, duration, moment } from "../words.js";
import { icon } from "./status.js";

/** A step that has not ended lasts until `now`. */
export function timeline(nodes, now, linkTo, isChosen) {
  const begun = nodes.filter((node) => node.started_at).sort((a, b) => between(b.started_at, a.started_at));
  const startOf = (node) => between(begun[0].started_at, node.started_at);
  const lengthOf = (node) => node.seconds ?? Math.max(between(node.started_at, now), 0);
  const whole = begun.reduce((most, node) => Math.max(most, startOf(node) + lengthOf(node)), 0.001);
  const share = (seconds) => `${(100 * seconds) / whole}%`;
  const rows = [...begun, ...nodes.filter((node) => !node.started_at)].map((node) => {
    const hasRun = node.started_at && node.status !== "skipped";
    const bar = hasRun && h("span.bar", { style: { left: share(startOf(node)), width: share(lengthOf(node)) } });
    const title = hasRun ? `${node.name}: ${node.status}, started ${moment(node.started_at)}` : node.name;
    return h(
      "a",
      { href: linkTo(node), class: node.status, title, "data-key": node.path, "aria-current": isChosen(node) && "true" },
      icon(node.status),
      h("span.name", null, node.name),
      h("span.track", null, bar),
      h("span.took", null, hasRun ? duration(lengthOf(node)) : node.status),
    );
  });
  return h("div.timeline", { role: "group", "aria-label": "Timeline" }, rows);
}
