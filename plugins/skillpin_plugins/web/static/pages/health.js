// The figures of `skillpin stats`, over time, and the alerts that they breach.

import { h } from "../dom.js";
import { chart } from "../parts/chart.js";
import { HAD, runLinks, runsOf, titleOf } from "../parts/figures.js";
import { chooser, digest, empty, heading, row, table } from "../parts/layout.js";
import { badge, notice } from "../parts/status.js";
import { get, link } from "../server.js";
import { AGES, count, number, percent } from "../words.js";

export const [title, menu] = ["Health", "health"];

const TILES = ["calls", "failure_rate", "retry_rate", "fallback_rate", "p50", "p95"];

/** For the scale of a chart, in the units of `stats`. */
const time = (seconds) => (seconds < 1 ? `${Number((seconds * 1000).toPrecision(3))} ms` : `${number(seconds)} s`);

function charts({ subject, columns, alerts }) {
  const { series, tokens, questions } = subject;
  const style = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
  const times = series.map((each) => new Date(each.at).toLocaleString([], style));
  const of = (name, look, pick) => ({ name, look, values: series.map(pick) });
  const texts = (key) => series.map((each) => each.shown[key]);
  const figure = (key, look) => ({ ...of(titleOf(columns[key]), look, (each) => each[key]), texts: texts(key), limit: alerts[key] });
  const bars = (name, ...parts) => chart(name, times, parts, { format: number, areBars: true });
  const rates = [figure("failure_rate", "bad"), figure("retry_rate", "second"), figure("fallback_rate", "third")];
  return [
    bars("Calls", of("Succeeded", "first", (each) => each.calls - each.failures), of("Failed", "bad", (each) => each.failures)),
    chart("Rates", times, rates, { format: percent }),
    chart("Time", times, [figure("p95", "first"), figure("p50", "second")], { format: time }),
    questions > 0 &&
      bars("Questions", of("Not rejected", "first", (each) => each.questions - each.rejections), of("Rejected", "bad", (each) => each.rejections)),
    tokens.input + tokens.output > 0 &&
      bars("Tokens", of("In", "first", (each) => each.tokens.input), of("Out", "second", (each) => each.tokens.output)),
  ];
}

const card = (name, titles, rows) => rows.length > 0 && h("section.card.flush.figures", { "data-key": name }, table(name, titles, rows));

/** The page for one reply of the server, and the values in the address. */
class Page {
  constructor(health, values) {
    Object.assign(this, { health, values, since: values.since ?? "7d" });
  }

  to(more) {
    return link("health", { ...this.values, ...more });
  }

  /** A figure. One that counts some of the runs links to them. */
  figure(figures, key, content = figures.shown[key]) {
    if (!HAD[key] || !figures[key]) return content;
    return h("a", { href: runsOf(figures.name, { had: HAD[key], since: this.since }) }, content);
  }

  alerts() {
    const { alerts, breaches, halted } = this.health;
    const canaries = [...halted]; // In the order of their alerts.
    const each = breaches.map(({ kind, name, figure, message }) => {
      if (kind === "canary") {
        const arms = h("a", { href: link("upgrades") }, "See its arms");
        return h("p", null, `${message}. Its failed runs: `, runLinks(canaries.shift().failed_runs), ". ", arms);
      }
      return h("p", null, `${message}. `, h("a", { href: runsOf(name, { had: HAD[figure], since: this.since }) }, "Show the runs"));
    });
    if (each.length) return notice("failed", count(each.length, "alert"), each);
    return Object.keys(alerts).some((key) => key !== "min_calls") && notice("succeeded", "Every figure is within its limit");
  }

  subject() {
    const { subject, columns } = this.health;
    if (!subject?.calls && !subject?.questions) {
      return empty("Nothing has ended in this time", "Figures show once a run has succeeded or failed.");
    }
    const tile = (key) => h("div.card", null, h("dt", null, titleOf(columns[key])), h("dd", null, this.figure(subject, key)));
    const errors = subject.errors.map(({ code, failures }) => row(code, this.error(subject.name, code), number(failures)));
    const checks = subject.checks.map(({ check, failures }) => row(check, h("code", null, check), number(failures)));
    return [
      h("dl.tiles", null, TILES.map(tile)),
      h("div.charts", { "data-key": "charts" }, charts(this.health)),
      h("div.charts", { "data-key": "causes" }, card("Error", ["Error", "Failures"], errors), card("Check", ["Check", "Failures"], checks)),
    ];
  }

  error(name, code) {
    return h("a", { href: runsOf(name, { error: code, since: this.since }) }, h("code", null, code));
  }

  comparison(name, rows) {
    const { columns, breaches } = this.health;
    const keys = Object.keys(columns);
    const lines = rows.map((each) => {
      const over = breaches.filter((breach) => breach.name === each.name).map(({ figure }) => (figure === "rejection_rate" ? "rejections" : figure));
      const cells = keys.map((key) => this.figure(each, key, over.includes(key) ? badge("failed", each.shown[key]) : each.shown[key]));
      const ofCode = (code) => row(each.name + code.digest, h("span.muted", null, "digest ", digest(code.digest)), ...keys.map((key) => code.shown[key]));
      return [row(each.name, h("a", { href: this.to({ of: each.name }) }, each.name), ...cells), each.digests?.map(ofCode)];
    });
    return card(name, [name, ...Object.values(columns).map(titleOf)], lines);
  }

  content() {
    const { flows, skills } = this.health;
    const names = new Set([...flows, ...skills].map((each) => each.name).concat(this.values.of ?? []));
    return [
      heading(
        "Health",
        null,
        chooser("Of", this.values.of, [["", "All runs"], ...[...names].map((name) => [name, name])], (of) => this.to({ of })),
        chooser("Time", this.since, AGES, (since) => this.to({ since })),
      ),
      this.alerts(),
      this.subject(),
      this.comparison("Flow", flows),
      this.comparison("Skill version", skills),
    ];
  }
}

export const open = () => async (values) => {
  const page = new Page(await get("health", values), values);
  return { content: page.content(), seconds: 5, subject: values.of, shown: () => scrollTo(0, 0) };
};
