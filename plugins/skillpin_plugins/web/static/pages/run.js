// One run: what went wrong or waits, its graph and timeline, and one of its steps.

import { h } from "../dom.js";
import { form } from "../parts/form.js";
import { graph } from "../parts/graph.js";
import { digest, section, when } from "../parts/layout.js";
import { questionCard } from "../parts/question.js";
import { badge, notice } from "../parts/status.js";
import { pin, stepPanel } from "../parts/step.js";
import { timeline } from "../parts/timeline.js";
import { value } from "../parts/value.js";
import { get, link, may, route, send } from "../server.js";
import { between, count, duration, person } from "../words.js";

export const [title, menu] = ["Run", "runs"];

const VIA = new Map([["web", "the web view"], ["mcp", "MCP"], ["a2a", "A2A"]]);
const SECONDS = { running: 0.5, succeeded: 15, cancelled: 15 };

function controls({ id, status, waiting, user }) {
  const isStopped = ["failed", "interrupted"].includes(status) || (status === "paused" && !waiting);
  const canResume = isStopped && may("resume");
  const canCancel = ["running", "paused", "interrupted"].includes(status) && may("cancel", user);
  async function submit({ value }) {
    if (value !== "cancel") await send("resume", { id, latest: value === "latest" });
    else if (confirm("Cancel this run? It cannot be resumed afterwards.")) await send("cancel", { id });
  }
  const buttons = [
    canResume && h("button.primary", { value: "resume", title: "Go on with the code that it started with" }, "Resume"),
    canResume && h("button", { value: "latest", title: "For when the bug is fixed" }, "Resume on the latest code"),
    canCancel && h("button", { value: "cancel" }, "Cancel the run"),
  ];
  return form(`${canResume} ${canCancel}`, submit, h("div.actions", null, buttons));
}

function head(run) {
  const about = [
    h("code", null, run.id),
    h("span", null, "started ", when(run.started_at), run.via && ` from ${VIA.get(run.via) ?? run.via}`, run.user && ` by ${run.user}`),
    run.wakes_at && !run.waiting && h("span", null, `sleeps until ${new Date(run.wakes_at).toLocaleString()}`),
    run.ended_at && h("span", null, `took ${duration(between(run.started_at, run.ended_at))}`),
  ];
  const name = h("div.line", null, h("h1", null, run.flow), h("span", { role: "status" }, badge(run.status)));
  return h("div.heading", null, h("div", null, name, h("p.muted.about", null, about)), controls(run));
}

function trouble({ status, error, cause }, to) {
  if (status === "interrupted") {
    return notice(status, "Its process ended before it did", h("p", null, "Resume it to go on. Finished steps do not run again."));
  }
  if (status !== "failed") return null;
  const title = error.step ? ["Failed at ", h("a", { href: to({ step: error.step }) }, error.step)] : "The run failed";
  const version = cause && [
    h("span", null, pin(cause)),
    h("span", null, "digest ", digest(cause.digest)),
    cause.attempts > 1 && h("span", null, count(cause.attempts, "attempt")),
  ];
  const about = h("p.about", null, h("code", null, error.code), version);
  return notice(status, title, h("p.text", null, error.message), about);
}

function crumbs({ inside, flow }, to) {
  if (!inside) return h("h2", null, "Steps");
  const outer = inside.match(/^(.*)\.[^.]*$/)?.[1];
  const up = outer && [h("a", { href: to({ step: inside }) }, outer), " / "];
  return h("h2", null, h("a", { href: to({ inside: "." }) }, flow), " / ", up, inside.slice(outer ? outer.length + 1 : 0));
}

function overview(run, to) {
  const data = (title, part) => run[part] && section(title, value(run[part], route("data", { id: run.id, part })));
  const answers = run.answers.map((each) => {
    const verb = each.is_approval ? (each.answer.value ? "Approved" : "Rejected") : "Answered";
    const by = h("p.muted", null, `${verb} by ${person(each.by)}, `, when(each.at));
    const reason = each.reason && h("p.text", null, each.reason);
    return h("div.answer", null, h("p.text", null, each.question.trim().split("\n")[0]), !each.is_approval && value(each.answer), by, reason);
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

export const open = () => async (values) => {
  const run = await get("run", values);
  const to = (place) => link("run", { id: run.id, ...place });
  const toNode = (node) => to({ step: node.path, inside: run.inside || "." });
  const isChosen = ({ path }) => [".", "["].some((mark) => `${run.step?.path}.`.startsWith(path + mark));
  const more = run.waiting - run.questions.length;
  const now = run.ended_at ?? run.now;
  const content = [
    head(run),
    trouble(run, to),
    run.questions.map((question) => questionCard(question, `Step ${question.step}`)),
    more > 0 && h("p", null, h("a", { href: link("inbox") }, `The inbox has ${count(more, "more question")}.`)),
    h(
      "div.columns",
      { "data-key": "columns" },
      h("section.card.canvas", null, crumbs(run, to), graph(run.nodes, toNode, isChosen)),
      h(
        "div.stack",
        null,
        h("section.card", null, h("h2", null, "Timeline"), timeline(run.nodes, now, toNode, isChosen)),
        run.step && stepPanel(run, values, to),
        overview(run, to),
      ),
    ),
  ];
  const shown = () => values.step && document.querySelector(".step .line")?.scrollIntoView({ block: "nearest" });
  return { content, seconds: SECONDS[run.status] ?? 1.5, shown };
};
