// The list of runs.

import { h } from "../dom.js";
import { chooser, empty, heading, pager, row, searchBox, table, when } from "../parts/layout.js";
import { badge } from "../parts/status.js";
import { get, link, may, refresh } from "../server.js";
import { AGES, count, cut, duration, moment, sentence } from "../words.js";

export const [title, menu] = ["Runs", "runs"];

const STATUSES = ["running", "paused", "succeeded", "failed", "cancelled", "interrupted"];
const HAPPENINGS = [["failure", "A failure"], ["retry", "A retry"], ["fallback", "A fallback"], ["rejection", "A rejection"]];

function remark({ error, waiting, warned, wakes_at }) {
  if (wakes_at && !waiting) return `Sleeps until ${moment(wakes_at)}`;
  if (error?.step) return [h("strong", null, error.step), `: ${cut(error.message, 140)}`];
  if (error) return cut(error.message, 140);
  return waiting ? `Waits for ${count(waiting, "answer")}` : warned > 0 && count(warned, "warning");
}

function listed(run) {
  const name = h("a.name", { href: link("run", { id: run.id }) }, run.flow, h("code.muted", null, run.id));
  const took = run.was_killed && run.ended_at ? `at least ${duration(run.seconds)}` : duration(run.seconds);
  return row(run.id, name, badge(run.status), remark(run), when(run.started_at), took);
}

/** The options of a filter. The `chosen` one may come from a link, and be none of the `names`. */
const optionsOf = (names, chosen) => [["", "All"], ...[...new Set([...names, chosen].filter(Boolean))].map((name) => [name, name])];

/** `skills` are those at hand, each with its `name` and its `pins`. */
function filters(values, flows, skills) {
  const to = (more) => link("runs", { ...values, before: null, ...more });
  const filter = (name, key, options) => chooser(name, values[key], options, (choice) => to({ [key]: choice }));
  const [skill, version] = values.skill?.split("@") ?? [];
  const versions = skills.find(({ name }) => name === skill)?.pins.map((pin) => pin.split("@")[1]) ?? [];
  return h(
    "div.filters",
    null,
    filter("Flow", "flow", optionsOf(flows, values.flow)),
    filter("Status", "status", [["", "All"], ...STATUSES.map((status) => [status, sentence(status)])]),
    filter("Started", "since", [["", "Any time"], ...AGES]),
    chooser("Skill", skill, optionsOf(skills.map(({ name }) => name), skill), (choice) => to({ skill: choice })),
    skill && chooser("Version", version, optionsOf(versions, version), (choice) => to({ skill: choice ? `${skill}@${choice}` : skill })),
    filter("Had", "had", [["", "Anything"], ...HAPPENINGS]),
    searchBox("Error code", values.error, { onchange: (error) => location.assign(to({ error })) }),
  );
}

export function open() {
  let skills = []; // The runs do not wait for them.
  get("skills")
    .then(({ found }) => (skills = found))
    .then(refresh, () => {});
  return async (values) => {
    const { runs, more, names } = await get("runs", values);
    const list = h(
      "section.card.flush.runs",
      null,
      table("Runs", ["Run", "Status", "Details", "Started", "Took"], runs.map(listed)),
    );
    const none = names.length
      ? empty("No such runs", h("a", { href: link("runs") }, "Show all runs"))
      : empty("No runs yet", "Start one here, or with ", h("code", null, "skillpin run"), ". It will show at once.");
    const isAboutCalls = values.skill && (values.error || values.had);
    const about = isAboutCalls && `This goes by the calls of ${values.skill}. A run may have several, and may still have succeeded.`;
    const content = [
      heading("Runs", about, may("start") && h("a.button.primary", { href: link("start") }, "Start a run")),
      filters(values, names, skills),
      runs.length ? list : none,
      pager(
        "",
        ["Newest", values.before && link("runs", { ...values, before: null })],
        ["Older", more && link("runs", { ...values, before: runs.at(-1).id })],
      ),
    ];
    const readsSteps = values.skill || values.had;
    return { content, seconds: readsSteps ? 5 : 1.5, shown: () => values.before && scrollTo(0, 0) };
  };
}
