// All that the journal has of one step.

import { h } from "../dom.js";
import { link, may, send } from "../server.js";
import { clock, count, cut, duration, moment, number, person, sentence } from "../words.js";
import { draft } from "./drafts.js";
import { form, labelled, signature } from "./form.js";
import { chooser, digest, facts, pager, row, section, table, when } from "./layout.js";
import { badge, notice } from "./status.js";
import { value } from "./value.js";

const PAGE = 50;
export const tokensOf = ({ tokens }) => tokens && `${number(tokens.input)} in, ${number(tokens.output)} out`;
const reason = (error) => error && h("span.text", null, h("code", null, error.code), " ", cut(error.message, 400));

export function pin(step) {
  return h("a", { href: link("skills", { skill: step.uses.split("@")[0] }) }, h("code", null, step.uses));
}

function attempts({ timeline, uses }) {
  if (timeline.length < 2) return null;
  const rows = timeline.map((each, index) => {
    const isRepeat = each.error && JSON.stringify(each.error) === JSON.stringify(timeline[index - 1]?.error);
    const notes = [isRepeat ? "The same error." : reason(each.error), each.uses !== uses && pin(each), each.wait > 0 && `Then waited ${duration(each.wait)}.`];
    const remarks = notes.map((note) => note && h("div", null, note));
    return row(index, each.attempt, badge(each.status), duration(each.seconds), remarks);
  });
  return section("Attempts", table("Attempts", ["No.", "Status", "Took", "Why"], rows));
}

function checks({ timeline }) {
  const failed = timeline.flatMap(({ attempt, failed_checks = [] }) =>
    failed_checks.map((check) => h("li", null, h("code", null, check), ` did not hold in attempt ${attempt}`)),
  );
  return failed.length > 0 && section("Failed checks", h("ul", null, failed));
}

function items(step, values, to) {
  if (!step.counts) return null;
  const offset = Number(values.offset ?? 0);
  const counts = { ...(values.status && { [values.status]: 0 }), ...step.counts };
  const total = values.status ? counts[values.status] : Object.values(counts).reduce((a, b) => a + b, 0);
  const page = (more) => to({ step: step.path, status: values.status, ...more });
  const options = Object.entries(counts).map(([status, n]) => [status, `${sentence(status)} (${number(n)})`]);
  const rows = step.items.map((item) => {
    const name = h("a", { href: to({ step: item.path }) }, `Item ${item.index}`);
    return row(item.index, name, badge(item.status), duration(item.seconds), reason(item.error));
  });
  const why = total ? "No item is this far down." : values.status ? `No item has the status ${values.status} now.` : "No item has begun.";
  const none = h("p", null, why, " ", (values.status || offset > 0) && h("a", { href: to({ step: step.path }) }, "Show all items"));
  const pages = pager(
    `${number(offset + 1)} to ${number(offset + rows.length)} of ${number(total)}`,
    ["Previous", offset > 0 && page({ offset: Math.max(offset - PAGE, 0) })],
    ["Next", offset + PAGE < total && page({ offset: offset + PAGE })],
  );
  return section(
    count(step.total, "item"),
    chooser("Items", values.status, [["", "All"], ...options], (status) => page({ status })),
    rows.length ? [table("Items", ["Item", "Status", "Took", "Why"], rows), pages] : none,
  );
}

function below(step, to) {
  const rows = step.below.map((each) => {
    const name = h("a", { href: to({ step: each.path }) }, each.name.replace(/-[^/]*$/, ""));
    const what = each.role ? [each.model, tokensOf(each)].filter(Boolean).join(": ") : h("code", null, each.uses);
    return row(each.name, name, badge(each.status), duration(each.seconds), what);
  });
  const more = step.more_below > 0 && h("p.muted", null, `And ${number(step.more_below)} before these.`);
  return rows.length > 0 && section("Inside it", table("Inside it", ["Step", "Status", "Took", "Uses"], rows), more);
}

function logs(step) {
  const lines = step.logs.map((line) =>
    h("div", null, h("span.muted", null, `${clock(line.at)} ${line.level} `), line.message),
  );
  return lines.length > 0 && section("Logs", h("pre", null, lines));
}

function feedback(id, step) {
  if (step.counts || step.role || step.seconds === null || step.status === "skipped") return null;
  const given = step.verdicts.map((each) =>
    h("p", null, each.tag && h("span.tag", null, each.tag), ` ${each.note} `, h("span.muted", null, person(each.by), ", ", when(each.at))),
  );
  if (!may("feedback")) return given.length > 0 && section("Feedback", given);
  const saved = draft(`feedback ${id} ${step.path}`);
  const inputs = {
    tag: h("input"),
    note: h("textarea"),
    fix: h("textarea.json"),
  };
  const fill = (filled) => Object.entries(inputs).forEach(([name, input]) => (input.value = filled?.[name] ?? ""));
  const read = () => Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, input.value]));
  const by = signature();
  async function submit() {
    await send("feedback", { id, step: step.path, ...read(), by: by.read() });
    saved.forget();
    fill();
  }
  fill(saved.read());
  const fields = h(
    "div.stack",
    { oninput: () => saved.save(read()) },
    labelled("Tag", inputs.tag, "A word or two, such as good or wrong-total. Give a tag, a note, or both."),
    labelled("Note", inputs.note),
    labelled("What it should have given (optional)", inputs.fix, "Some outputs as JSON, or the text of the only one."),
  );
  const buttons = h("div.submit", null, by.element, h("button.primary", null, "Record"));
  const adding = h("details", { open: Boolean(saved.read()) }, h("summary", null, "Give feedback"), form(step.path, submit, fields, buttons));
  return section("Feedback", given, adding);
}

/** A person first sees what would write again. */
function rerun({ id, status, step }) {
  const isInnerWork = step.role && step.role !== "step"; // Such as a model's turn.
  if (status === "running" || isInnerWork || !may("resume")) return null;
  async function submit({ value }) {
    const request = { id, step: step.path, latest: value === "latest" };
    const { warnings } = await send("rerun-warnings", request);
    const lines = warnings.map((each) => (each.step ? `${each.step}: ${each.message}` : sentence(each.message)));
    const lead = `Start a new run in which ${step.path} and all that depends on it run again?`;
    if (confirm([lead, ...lines].join("\n\n"))) location.assign(link("run", await send("rerun", request)));
  }
  const buttons = [h("button", { value: "original" }, "Rerun from here"), h("button", { value: "latest" }, "Rerun on the latest code")];
  return form(`rerun ${step.path}`, submit, h("div.actions", null, buttons));
}

/** `to` gives the address of another place in the run. */
export function stepPanel(run, values, to) {
  const { step, id } = run;
  const outer = step.path.match(/^(.*)(\[\d+\]|\.[^.[]*)$/)?.[1];
  const head = h(
    "div.line",
    null,
    h("h2", null, step.path),
    step.status && badge(step.status),
    h("span.grow"),
    outer && h("a.button", { href: to({ step: outer }), "data-key": "up" }, "Up"),
    step.is_flow && h("a.button", { href: to({ inside: step.path }), "data-key": "open" }, "Open its flow"),
  );
  const panel = (...content) => h("section.card.step", { "data-key": step.path, "aria-label": "Step" }, head, content);
  if (!step.status) return panel(h("p", null, "This run has no such step. Choose one in the graph or the timeline."));
  if (!step.uses) return panel(h("p.muted", null, run.ended_at ? "This step did not run." : "This step has not begun."), rerun(run));
  const data = (title, preview, part) => preview && value(title, preview, { id, step: step.path, part });
  const trace = step.error?.code === "exception" && h("p.muted", null, h("code", null, `skillpin runs ${id}`), " shows where.");
  return panel(
    facts([
      ["Skill", pin(step)],
      ["Digest", digest(step.digest)],
      ["Started", h("time", { title: moment(step.started_at) }, clock(step.started_at))],
      ["Took", duration(step.seconds)],
      ["Attempts", !step.counts && step.attempts],
      ["Reused from", step.reused_from && h("a", { href: link("run", { id: step.reused_from }) }, step.reused_from)],
      ["Model", step.model],
      ["Tokens", tokensOf(step)],
      ["Cost", step.cost?.toFixed(4)],
    ]),
    step.error && notice("failed", step.error.code, h("p.text", null, step.error.message), trace),
    step.warnings.length > 0 && notice("degraded", "Warnings", step.warnings.map((each) => h("p.text", null, each.message))),
    data("Evidence", step.evidence, "error"),
    checks(step),
    !step.counts && attempts(step),
    items(step, values, to),
    data("Inputs", step.inputs, "inputs"),
    data("Outputs", step.outputs, "outputs"),
    below(step, to),
    logs(step),
    feedback(id, step),
    rerun(run),
  );
}
