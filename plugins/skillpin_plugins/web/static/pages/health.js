// The figures of `skillpin stats`, over time, and the alerts that they breach.

import { h } from "../dom.js";
import { chart } from "../parts/chart.js";
import { chooser, empty, heading, row, table } from "../parts/layout.js";
import { badge, notice } from "../parts/status.js";
import { get, link } from "../server.js";
import { count, duration, number, percent } from "../words.js";

export const [title, menu] = ["Health", "health"];

const AGES = [["1h", "Last hour"], ["24h", "Last 24 hours"], ["7d", "Last 7 days"], ["30d", "Last 30 days"]];
const FIGURES = {
  calls: ["Calls", number],
  failure_rate: ["Failed", percent],
  retry_rate: ["Retried", percent],
  fallback_rate: ["Fell back", percent],
  p50: ["p50", duration],
  p95: ["p95", duration],
  tokens: ["Tokens", number],
  cost: ["Cost", (value) => value.toFixed(4)],
  questions: ["Asked", number],
  rejection_rate: ["Rejected", percent],
  paths: ["Paths", number],
};
const valueOf = (figures, key) => (key === "tokens" ? figures.tokens.input + figures.tokens.output : figures[key]);
const shown = (figures, key) => (valueOf(figures, key) === null ? "–" : FIGURES[key][1](valueOf(figures, key)));

function charts({ series, tokens, questions }, alerts) {
  const style = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
  const times = series.map((each) => new Date(each.at).toLocaleString([], style));
  const of = (name, look, pick) => ({ name, look, values: series.map(pick) });
  const figure = (key, look) => ({ ...of(FIGURES[key][0], look, (each) => each[key]), limit: alerts[key] });
  const bars = (name, ...parts) => chart(name, times, parts, { format: number, areBars: true });
  const rates = [figure("failure_rate", "bad"), figure("retry_rate", "second"), figure("fallback_rate", "third")];
  return [
    bars("Calls", of("Succeeded", "first", (each) => each.calls - each.failures), of("Failed", "bad", (each) => each.failures)),
    chart("Rates", times, rates, { format: percent }),
    chart("Time", times, [figure("p95", "first"), figure("p50", "second")], { format: duration }),
    questions > 0 &&
      bars("Questions", of("Not rejected", "first", (each) => each.questions - each.rejections), of("Rejected", "bad", (each) => each.rejections)),
    tokens.input + tokens.output > 0 &&
      bars("Tokens", of("In", "first", (each) => each.tokens.input), of("Out", "second", (each) => each.tokens.output)),
  ];
}

function commonest(name, found, key) {
  const rows = found.map((each) => row(each[key], h("code", null, each[key]), number(each.failures)));
  return rows.length > 0 && h("section.card.flush.figures", { "data-key": name }, table(name, [name, "Failures"], rows));
}

function comparison(name, rows, breaches, to) {
  const keys = Object.keys(FIGURES).filter((key, index) => index < 6 || rows.some((each) => valueOf(each, key)));
  const lines = rows.map((each) => {
    const isOver = (key) => breaches.some((breach) => breach.name === each.name && breach.figure === key);
    const cells = keys.map((key) => (isOver(key) ? badge("failed", shown(each, key)) : shown(each, key)));
    return row(each.name, h("a", { href: to({ of: each.name }) }, each.name), ...cells);
  });
  const titles = [name, ...keys.map((key) => FIGURES[key][0])];
  return rows.length > 0 && h("section.card.flush.figures", { "data-key": name }, table(name, titles, lines));
}

function alerted({ alerts, breaches }, to) {
  const each = breaches.map(({ kind, name, figure, value, threshold, message }) => {
    if (kind === "canary") return h("p", null, message);
    const [text, format] = FIGURES[figure];
    return h("p", null, h("a", { href: to({ of: name }) }, name), `: ${text} ${format(value)}, over the limit of ${format(threshold)}`);
  });
  if (each.length) return notice("failed", count(each.length, "alert"), each);
  return Object.keys(alerts).some((key) => key in FIGURES) && notice("succeeded", "Every figure is within its limit");
}

export const open = () => async (values) => {
  const health = await get("health", values);
  const { subject, flows, skills, breaches } = health;
  const to = (more) => link("health", { ...values, ...more });
  const names = new Set([...flows, ...skills].map((each) => each.name).concat(values.of ?? []));
  const tile = (key) => h("div.card", null, h("dt", null, FIGURES[key][0]), h("dd", null, shown(subject, key)));
  const figures = subject?.calls || subject?.questions
    ? [
        h("dl.tiles", null, Object.keys(FIGURES).slice(0, 6).map(tile)),
        h("div.charts", { "data-key": "charts" }, charts(subject, health.alerts)),
        h("div.charts", { "data-key": "causes" }, commonest("Error", subject.errors, "code"), commonest("Check", subject.checks, "check")),
      ]
    : empty("Nothing has ended in this time", "Figures show once a run has succeeded or failed.");
  const content = [
    heading(
      "Health",
      null,
      chooser("Of", values.of, [["", "All runs"], ...[...names].map((name) => [name, name])], (of) => to({ of })),
      chooser("Time", values.since ?? "7d", AGES, (since) => to({ since })),
    ),
    alerted(health, to),
    figures,
    comparison("Flow", flows, breaches, to),
    comparison("Skill version", skills, breaches, to),
  ];
  return { content, seconds: 5, shown: () => scrollTo(0, 0) };
};
