// The skills at hand with their contracts and versions, and the project's faults and reloads.

import { h } from "../dom.js";
import { changeList, fault, fileAndLine } from "../parts/findings.js";
import { chooser, digest, facts, heading, row, searchBox, section, table, when } from "../parts/layout.js";
import { badge, notice } from "../parts/status.js";
import { get, link } from "../server.js";
import { count, cut, duration } from "../words.js";

export const [title, menu] = ["Skills", "skills"];

const STATES = { live: ["succeeded", "Live"], broken: ["failed", "Live, with faults"], held: ["degraded", "Held back"] };
const EFFECTS = { none: "None", reads: "Reads", writes: "Writes", undeclared: "Undeclared, so it may write" };
const ROLES = { canary: "as a canary", fallback: "as a fallback", check: "as a check", tool: "as a tool", requires: "by requires", use: "by use" };

function change({ at, state, files, added, removed, held, faults, seconds }) {
  const listed = (lead, names) => names?.length > 0 && h("div", null, `${lead} ${cut(names.join(", "), 300)}`);
  const broken = faults.map((each) => h("div.muted", null, `${fileAndLine(each)} ${each.message}`));
  const what = [listed("Changed", files), listed("Added", added), listed("Removed", removed), listed("Still serving the last good", held)];
  return row(at + state, when(at), badge(...STATES[state]), [what, broken], duration(seconds));
}

function fields(name, each) {
  const rows = each.map(({ path, depth, type, need, bounds, description }, index) => {
    const indented = h("code", { style: { paddingLeft: `${Math.min(depth, 4) * 12}px` } }, path);
    const rules = [need, ...bounds].filter(Boolean).map((rule) => h("span.muted", null, `, ${rule}`));
    return row(index, indented, [type, rules, description && h("div.text", null, description)]);
  });
  return section(name, rows.length ? table(name, ["Name", "What it is"], rows) : h("p.muted", null, "None."));
}

function check({ that, uses, with: inputs, message, severity }) {
  const what = uses ? [skillLink(String(uses)), inputs && h("code.muted", null, ` with ${JSON.stringify(inputs)}`)] : h("code", null, String(that));
  return h("li", null, severity === "warn" && [h("span.tag", null, "warns"), " "], what, message && h("div.muted", null, String(message)));
}

function setting({ name, type, required, default: usual, description }) {
  const need = usual ? `default ${usual}` : !required && "optional";
  return row(name, h("code", null, name), [type, need && h("span.muted", null, `, ${need}`), h("div.text", null, description)]);
}

const skillLink = (pin) => h("a", { href: link("skills", { skill: pin.split("@")[0] }) }, pin);

function user({ name, file, uses }) {
  const how = uses.map(({ role, step }) => [ROLES[role], step && `at ${step}`].filter(Boolean).join(" ")).join(", ") || "indirectly";
  if (!file) return h("li", null, skillLink(name), ` ${how}`);
  return h("li", null, h("a", { href: link("runs", { flow: name }) }, name), ` ${how} `, h("code.muted", null, file));
}

function version(skill) {
  const runs = h("a.button", { href: link("runs", { skill: skill.pin }) }, "Its runs");
  const figures = h("a.button", { href: link("health", { of: skill.pin }) }, "Its health");
  const policies = skill.policies.map(([key, text]) => row(key, h("code", null, key), text));
  return h(
    "article.card",
    { "data-key": skill.pin + skill.origin },
    h("div.line", null, h("h2", null, skill.pin), h("span.grow"), h("div.actions", null, runs, figures)),
    h("p.text", null, skill.description.trim()),
    skill.when && h("p.muted.text", null, `Use when: ${skill.when.trim()}`),
    skill.deprecated && notice("degraded", "Deprecated", h("p.text", null, skill.deprecated)),
    facts([["Kind", skill.kind], ["Effects", EFFECTS[skill.effects]], ["Pack", `${skill.pack}, ${skill.origin}`], ["Digest", digest(skill.digest)]]),
    section("Pinned by", skill.used_by.length ? h("ul.bare", null, skill.used_by.map(user)) : h("p.muted", null, "No flow and no skill.")),
    fields("Inputs", skill.inputs),
    fields("Outputs", skill.outputs),
    skill.checks.length > 0 && section("Checks", h("ul.bare", null, skill.checks.map(check))),
    policies.length > 0 && section("Policies", table("Policies", ["Key", "Value"], policies)),
    skill.config.length > 0 && section("Config of its pack", table("Config", ["Name", "What it is"], skill.config.map(setting))),
  );
}

function compared({ name, versions, comparison }, values) {
  const { old, new: next, problem, changes } = comparison;
  const isAlone = (one) => versions.every((other) => other === one || other.version !== one.version);
  const options = versions.map((each) => [each.id, isAlone(each) ? each.version : `${each.version}, ${each.origin}`]);
  const to = (more) => link("skills", { ...values, skill: name, old, new: next, ...more });
  const choosers = [chooser("From", old, options, (id) => to({ old: id })), chooser("To", next, options, (id) => to({ new: id }))];
  return h(
    "section.card",
    { "data-key": "compare", "aria-label": "Compare versions" },
    h("div.line", null, h("h2", null, "Compare versions"), h("span.grow"), h("div.actions", null, choosers)),
    problem ? h("p.muted", null, problem) : changeList(changes),
  );
}

function finder(found, chosen, q) {
  const entries = found.map(({ name, pins }) => {
    const properties = { href: link("skills", { skill: name, q }), "aria-current": name === chosen && "true", "data-key": name };
    const numbers = [...new Set(pins.map((pin) => pin.split("@")[1]))];
    return h("a", properties, h("span", null, name), h("span.muted", null, numbers.length > 1 ? count(numbers.length, "version") : numbers));
  });
  return h(
    "div.stack.finder",
    { "data-key": "finder" },
    searchBox("Search", q, { oninput: (words) => location.replace(link("skills", { q: words })) }),
    h("nav.card", { "aria-label": "Skills" }, entries.length ? entries : h("p.muted", null, "No skill has those words.")),
  );
}

export const open = () => async (values) => {
  const { total, found, chosen, faults, is_checked, changes } = await get("skills", values);
  const history = table("Reloads", ["When", "Outcome", "What", "Took"], changes.map(change));
  const known = faults.length ? count(faults.length, "fault") : is_checked && "no faults";
  const about = `${[count(total, "skill"), known].filter(Boolean).join(", ")}.${is_checked ? "" : " Packs are still being imported, which may show faults."}`;
  const missing = chosen.name && h("p.card", null, "That skill is not at hand.");
  const content = [
    heading("Skills", about),
    h("div.stack.faults", { "data-key": "faults" }, faults.map(fault)),
    changes.length > 0 && h("details.card", { open: true }, h("summary", null, "Reloads: the latest ", when(changes[0].at)), history),
    h(
      "div.catalogue",
      { "data-key": "catalogue" },
      finder(found, chosen.name, values.q),
      h("div.stack", null, chosen.comparison && compared(chosen, values), chosen.versions.length ? chosen.versions.map(version) : missing),
    ),
  ];
  const shown = () => values.skill && document.querySelector(".catalogue .line")?.scrollIntoView({ block: "nearest" });
  return { content, seconds: 1.5, subject: values.skill, shown };
};
