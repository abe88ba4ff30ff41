// One run: what went wrong or waits, its graph and timeline, and one of its steps.

import { h } from "../dom.js";
import { form } from "../parts/form.js";
import { graph } from "../parts/graph.js";
import { digest, section, when } from "../parts/layout.js";
import { answerDetails, questionCards, verdict } from "../parts/question.js";
import { badge, notice } from "../parts/status.js";
import { pin, stepPanel, tokensOf } from "../parts/step.js";
import { timeline } from "../parts/timeline.js";
import { value } from "../parts/value.js";
import { get, link, may, send } from "../server.js";
import { between, count, duration, moment } from "../words.js";

export const [title, menu] = ["Run", "runs"];

const VIA = new Map([["web", "the web view"], ["mcp", "MCP"], ["a2a", "A2A"], ["schedule", "its schedule"]]);
const SECONDS = { running: 0.5, succeeded: 15, cancelled: 15 };

function controls({ id, status, waiting, user, wakes_at, now }) {
  const isAsleep = wakes_at && between(now, wakes_at) > 0;
  const isStopped = ["failed", "interrupted"].includes(status) || (status === "paused" && !waiting && !isAsleep);
  const isOpen = ["running", "paused", "interrupted"].includes(status);
  const canResume = isStopped && may("resume");
  const canCancel = isOpen && may("cancel", user);
  const canRunAgain = !isOpen && may("start");
  async function submit({ value }) {
    if (value !== "cancel") await send("resume", { id, latest: value === "latest" });
    else if (confirm("Cancel this run? It cannot be resumed afterwards.")) await send("cancel", { id });
  }
  const buttons = [
    canResume && h("button.primary", { value: "resume", title: "Go on with the code that it started with" }, "Resume"),
    canResume && h("button", { value: "latest", title: "For when the bug is fixed" }, "Resume on the latest code"),
    canCancel && h("button", { value: "cancel" }, "Cancel the run"),
    canRunAgain && h("a.button", { href: link("start", { again: id }) }, "Run again"),
  ];
  return form(`${canResume} ${canCancel} ${canRunAgain}`, submit, h("div.actions", null, buttons));
}

function head(run) {
  const by = run.user && run.user !== run.via && ` by ${run.user}`;
  const waited = run.ended_at && run.gaps.length > 0 && between(run.started_at, run.ended_at) - run.seconds;
  const [least, most] = run.was_killed ? ["at least ", "at most "] : ["", ""];
  const about = [
    h("code", null, run.id),
    h("span", null, "started ", when(run.started_at), run.via && ` from ${VIA.get(run.via) ?? run.via}`, by),
    run.wakes_at && !run.waiting && h("span", null, `sleeps until ${moment(run.wakes_at)}`),
    run.ended_at && h("span", null, `took ${least}${duration(run.seconds)}`, waited > 0 && `, and stood still for ${most}${duration(waited)}`),
    run.tokens?.input > 0 && h("span", null, `tokens: ${tokensOf(run)}`, run.cost > 0 && `, cost ${run.cost.toFixed(4)}`),
  ];
  const name = h("div.line", null, h("h1", null, run.flow), h("span", { role: "status" }, badge(run.status)));
  return h("div.heading", null, h("div", null, name, h("p.muted.about", null, about)), controls(run));
}

function trouble({ status, error, cause }, to) {
  if (status === "interrupted") {
    return notice(status, "Its process ended before it did", h("p", null, "Resume it to go on. Finished steps do not run again."));
  }
  if (status !== "failed") return null;
  const title = cause ? ["Failed at ", h("a", { href: to({ step: cause.path }) }, cause.path)] : "The run failed";
  const isDeeper = cause?.error && cause.path !== error.step;
  const deepest = isDeeper ? cause.error : error;
  const version = cause && [
    h("span", null, pin(cause)),
    h("span", null, "digest ", digest(cause.digest)),
    cause.attempts > 1 && h("span", null, count(cause.attempts, "attempt")),
  ];
  const outer = isDeeper && h("p.text", null, "So ", h("a", { href: to({ step: error.step }) }, error.step), ` failed: ${error.message}`);
  return notice(status, title, h("p.text", null, deepest.message), h("p.about", null, h("code", null, deepest.code), version), outer);
}

function crumbs({ inside, flow }, to) {
  if (!inside) return h("h2", null, "Steps");
  const outer = inside.match(/^(.*)\.[^.]*$/)?.[1];
  const up = outer && [h("a", { href: to({ step: inside }) }, outer), " / "];
  return h("h2.crumbs", null, h("a", { href: to({ inside: "." }) }, flow), " / ", up, inside.slice(outer ? outer.length + 1 : 0));
}

function overview(run, to) {
  const data = (title, part) => run[part] && value(title, run[part], { id: run.id, part });
  const answers = run.answers.map((each) => {
    const by = h("p.line", null, verdict(each), h("span.muted", null, when(each.at)));
    return h("div.answer", null, h("p.text", null, each.question.trim().split("\n")[0]), by, answerDetails(each, run.id, each.id));
  });
  const warnings = run.warnings.map(({ step, message }) =>
    h("p.text", null, step && [h("a", { href: to({ step }) }, step), ": "], message),
  );
  return h(
    "section.card",
    { "data-key": "overview", "aria-label": "The run" },
    h("h2", null, "The run"),
    warnings.length > 0 && notice("degraded", count(run.warned, "warning"), warnings),
    data("Outputs", "outputs"),
    data("Inputs", "inputs"),
    answers.length > 0 && section("Answers", answers),
  );
}

export function open() {
  const cardsOf = questionCards({ isInItsRun: true });
  return async (values) => {
    const run = await get("run", values);
    const to = (place) => link("run", { id: run.id, ...place });
    const toNode = (node) => to({ step: node.path, inside: run.inside || "." });
    const isChosen = ({ path }) => [".", "["].some((mark) => `${run.step?.path}.`.startsWith(path + mark));
    const more = run.waiting - run.questions.length;
    const content = [
      head(run),
      trouble(run, to),
      await cardsOf(run.questions),
      more > 0 && h("p", null, h("a", { href: link("inbox") }, `The inbox has ${count(more, "more question")}.`)),
      h(
        "div.columns",
        { "data-key": "columns" },
        h("section.card.canvas", null, crumbs(run, to), graph(run.nodes, toNode, isChosen)),
        h(
          "div.stack",
          null,
          h("section.card", null, h("h2", null, "Timeline"), timeline(run, toNode, isChosen)),
          run.step && stepPanel(run, values, to),
          overview(run, to),
        ),
      ),
    ];
    const shown = () => values.step && document.querySelector(".step .line")?.scrollIntoView({ block: "nearest" });
    const subject = [values.step, `${run.flow} ${run.id}`].filter(Boolean).join(" · ");
    return { content, seconds: SECONDS[run.status] ?? 1.5, subject, shown };
  };
}
