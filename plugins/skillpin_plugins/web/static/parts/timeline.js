// When each step of one flow ran. A time in which the whole run stood still is a narrow gap, however long it was.

import { h } from "../dom.js";
import { duration, moment } from "../words.js";
import { icon } from "./status.js";

const GAP_SHARE = 0.08; // Of the time worked.
const ALL_GAPS_SHARE = 0.4;
const secondsOf = (time) => new Date(time) / 1000;
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const covered = (gap, from, to) => Math.max(Math.min(to, gap.start + gap.seconds) - Math.max(from, gap.start), 0);

/** Only a step that is under way lasts until `now`. One that has paused or was cut off has no end. */
function spanOf(node, now) {
  const start = secondsOf(node.started_at);
  const isUnderWay = ["running", "retrying"].includes(node.status);
  return { start, end: isUnderWay ? Math.max(secondsOf(now), start) : start + (node.elapsed ?? 0), isUnderWay };
}

export function timeline({ nodes, now, gaps: allGaps }, linkTo, isChosen) {
  const begun = nodes.filter((node) => node.started_at).sort((a, b) => secondsOf(a.started_at) - secondsOf(b.started_at));
  const spans = new Map(begun.map((node) => [node, spanOf(node, now)]));
  const first = spans.get(begun[0])?.start;
  const last = [...spans.values()].reduce((most, span) => Math.max(most, span.end), first);
  const gaps = allGaps.map((gap) => ({ ...gap, start: secondsOf(gap.started_at) })).filter((gap) => covered(gap, first, last) > 0);

  const worked = (from, to) => Math.max(to - from - sum(gaps.map((gap) => covered(gap, from, to))), 0);
  const gapWidth = Math.max(worked(first, last), 0.001) * Math.min(GAP_SHARE, ALL_GAPS_SHARE / gaps.length);
  const position = (time) => worked(first, time) + gapWidth * sum(gaps.map((gap) => covered(gap, first, time) / gap.seconds));
  const share = (length) => `${(100 * length) / Math.max(position(last), 0.001)}%`;
  const mark = (tag, from, to) => h(tag, { style: { left: share(position(from)), width: share(position(to) - position(from)) } });
  const breaks = () => gaps.map((gap) => mark("span.gap", gap.start, gap.start + gap.seconds));

  const rows = [...begun, ...nodes.filter((node) => !node.started_at)].map((node) => {
    const span = node.status !== "skipped" && spans.get(node);
    const title = span ? `${node.name}: ${node.status}, started ${moment(node.started_at)}` : node.name;
    const took = span && duration(span.isUnderWay ? worked(span.start, span.end) : node.seconds);
    return h(
      "a",
      { href: linkTo(node), class: node.status, title, "data-key": node.path, "aria-current": isChosen(node) && "true" },
      icon(node.status),
      h("span.name", null, node.name),
      h("span.track", null, span && mark("span.bar", span.start, span.end), breaks()),
      h("span.took", null, took || node.status),
    );
  });
  const waited = duration(sum(gaps.map((gap) => gap.seconds)));
  const legend = gaps.length > 0 && h("div.pending.muted", null, icon("paused"), h("span.name", null, "Stood still"), h("span.track", null, breaks()), h("span.took", null, waited));
  return h("div.timeline", { role: "group", "aria-label": "Timeline" }, rows, legend);
}
