// The report of a replay: for each flow, the old results beside the new ones, and what could not be judged.

import { h } from "../dom.js";
import { count, number } from "../words.js";
import { runLinks } from "./figures.js";
import { row, table } from "./layout.js";
import { badge } from "./status.js";

const LOOKS = { same: "succeeded", different: "failed", failed: "failed", skipped: "degraded" };

function field({ path, cases, examples }) {
  const rows = examples.map((each) => row(each.run, h("code", null, each.old), h("code", null, each.new), runLinks([each.run])));
  const some = cases > rows.length && `. These are the first ${rows.length}`;
  return [
    h("p", null, h("strong", null, h("code", null, path)), ` differs in ${count(cases, "run")}`, some),
    h("div.differences", null, table(path, ["Old", "New", "Run"], rows)),
  ];
}

function reasons({ title, reasons }) {
  const line = ({ text, cases, runs }) => h("li", null, `${count(cases, "run")} (`, runLinks(runs), cases > runs.length && ", …", `): ${text}`);
  return [h("p", null, h("strong", null, title)), h("ul", { "aria-label": title }, reasons.map(line))];
}

export function replayReport(report) {
  const counts = Object.entries(LOOKS).map(([status, look]) => report[status] > 0 && badge(look, `${number(report[status])} ${status}`));
  return h(
    "div.stack",
    { "data-key": report.target },
    h("div.line", null, h("h4", null, report.target), counts),
    !counts.some(Boolean) && h("p", null, "It has no recorded run in that time, so nothing shows that its results stay the same."),
    report.fields.map(field),
    report.more_fields > 0 && h("p.muted", null, `Fields that differ and are not listed: ${number(report.more_fields)}.`),
    report.sections.map(reasons),
  );
}
