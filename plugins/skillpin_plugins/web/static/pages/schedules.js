// What waits for a time: the flows that have a schedule, and the runs that sleep.

import { h } from "../dom.js";
import { empty, heading, row, table, when } from "../parts/layout.js";
import { badge, notice } from "../parts/status.js";
import { get, link } from "../server.js";
import { between, count, moment } from "../words.js";

export const [title, menu] = ["Schedules", "schedules"];

const LATE_SECONDS = 120;

/** A tick as the clock of its own zone shows it. */
const tick = (time) => h("div", null, h("time", { datetime: time, title: `Here: ${moment(time)}` }, time.slice(0, 19).replace("T", " ")));

function schedule({ flow, expression, timezone, ticks, latest, has_errors }) {
  const name = h("a", { href: link("runs", { flow }) }, flow);
  const next = has_errors ? h("a", { href: link("skills") }, badge("failed", "It has faults")) : ticks.map(tick);
  const last = latest && [h("a", { href: link("run", { id: latest.id }) }, badge(latest.status)), " ", when(latest.started_at)];
  return row(flow, name, [h("code.cron", null, expression), h("div.muted", null, timezone)], next, last || h("span.muted", null, "None yet"));
}

function sleeper({ id, flow, wakes_at, waiting }) {
  const name = h("a", { href: link("run", { id }) }, flow, " ", h("code", null, id));
  return row(id, name, h("time", { datetime: wakes_at }, moment(wakes_at)), waiting ? "A sleep ends, or a question expires" : "A sleep ends");
}

export const open = () => async () => {
  const { now, schedules, sleeping, total_sleeping } = await get("schedules");
  const isLate = (time) => time && between(time, now) > LATE_SECONDS;
  const late = [...schedules.filter((each) => isLate(each.due_at)), ...sleeping.filter((each) => isLate(each.wakes_at))];
  const names = [...new Set(late.map((each) => each.flow))].join(", ");
  const card = (name, titles, rows) => rows.length > 0 && h("section.card", { "data-key": name }, h("h2", null, name), table(name, titles, rows));
  const content = [
    heading("Schedules", `${count(schedules.length, "schedule")}, and ${count(total_sleeping, "sleeping run")}.`),
    late.length > 0 && notice("degraded", `Overdue: ${names}`, h("p", null, "See whether ", h("code", null, "skillpin worker"), " is running.")),
    card("Flows", ["Flow", "Schedule", "Next ticks", "Latest run"], schedules.map(schedule)),
    card("Sleeping runs", ["Run", "Goes on", "Why"], sleeping.map(sleeper)),
    total_sleeping > sleeping.length && h("p.muted", null, `These are the ${sleeping.length} that wake first.`),
    !schedules.length && !sleeping.length && empty("Nothing waits for a time", "A flow gets a schedule with ", h("code", null, 'on: {schedule: "0 3 * * *"}'), "."),
  ];
  return { content, seconds: 5 };
};
