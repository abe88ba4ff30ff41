// The list of runs.

import { h } from "../dom.js";
import { chooser, empty, heading, pager, row, table, when } from "../parts/layout.js";
import { badge } from "../parts/status.js";
import { get, link, may } from "../server.js";
import { count, cut, duration, moment, sentence } from "../words.js";

export const [title, menu] = ["Runs", "runs"];

const STATUSES = ["running", "paused", "succeeded", "failed", "cancelled", "interrupted"];
const AGES = [["", "Any time"], ["1h", "Last hour"], ["24h", "Last 24 hours"], ["7d", "Last 7 days"], ["30d", "Last 30 days"]];

function remark({ error, waiting, warned, wakes_at }) {
  if (wakes_at && !waiting) return `Sleeps until ${moment(wakes_at)}`;
  if (error?.step) return [h("strong", null, error.step), `: ${cut(error.message, 140)}`];
  if (error) return cut(error.message, 140);
  return waiting ? `Waits for ${count(waiting, "answer")}` : warned > 0 && count(warned, "warning");
}

function listed(run) {
  const name = h("a.name", { href: link("run", { id: run.id }) }, run.flow, h("code.muted", null, run.id));
  const took = duration(run.seconds);
  return row(run.id, name, badge(run.status), remark(run), when(run.started_at), took);
}

export const open = () => async (values) => {
  const { runs, more, names } = await get("runs", values);
  const filter = (name, key, options) =>
    chooser(name, values[key], options, (choice) => link("runs", { ...values, before: null, [key]: choice }));
  const flows = [...new Set([...names, values.flow].filter(Boolean))].map((name) => [name, name]);
  const list = h(
    "section.card.flush.runs",
    null,
    table("Runs", ["Run", "Status", "Details", "Started", "Took"], runs.map(listed)),
  );
  const none = names.length
    ? empty("No such runs", h("a", { href: link("runs") }, "Show all runs"))
    : empty("No runs yet", "Start one here, or with ", h("code", null, "skillpin run"), ". It will show at once.");
  const content = [
    heading("Runs", null, may("start") && h("a.button.primary", { href: link("start") }, "Start a run")),
    h(
      "div.filters",
      null,
      filter("Flow", "flow", [["", "All"], ...flows]),
      filter("Status", "status", [["", "All"], ...STATUSES.map((status) => [status, sentence(status)])]),
      filter("Started", "since", AGES),
    ),
    runs.length ? list : none,
    pager(
      "",
      ["Newest", values.before && link("runs", { ...values, before: null })],
      ["Older", more && link("runs", { ...values, before: runs.at(-1).id })],
    ),
  ];
  return { content, seconds: 1.5, shown: () => values.before && scrollTo(0, 0) };
};
