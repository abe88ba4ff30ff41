// The skills at hand with their versions, and the project's faults and reloads.

import { h } from "../dom.js";
import { digest, facts, heading, row, section, table, when } from "../parts/layout.js";
import { badge, notice } from "../parts/status.js";
import { get, link } from "../server.js";
import { count, cut, duration, sentence } from "../words.js";

export const [title, menu] = ["Skills", "skills"];

const place = ({ file, line }) => [file, line].filter(Boolean).join(":");

function fault(each) {
  return notice(
    each.severity === "error" ? "failed" : "degraded",
    [sentence(each.severity), ": ", h("span.text", null, each.message)],
    h("p.about", null, h("code", null, place(each)), h("code", null, each.code)),
    each.excerpt && h("pre", null, each.excerpt),
    each.hint && h("p.text", null, each.hint),
  );
}

function reload({ at, files, added, removed, held, faults, seconds }) {
  const listed = (lead, names) => names.length > 0 && h("div", null, `${lead} ${cut(names.join(", "), 300)}`);
  const state = held.length ? badge("degraded", "Held back") : badge("succeeded", "Live");
  const broken = faults.map((each) => h("div.muted", null, `${place(each)} ${each.message}`));
  const what = [listed("Changed", files), listed("Added", added), listed("Removed", removed), listed("Still serving the last good", held)];
  return row(at, when(at), state, [what, broken], duration(seconds));
}

function contract(name, fields) {
  const rows = fields.map((field) => {
    const need = "default" in field ? `default ${JSON.stringify(field.default)}` : !field.is_required && "optional";
    return row(field.name, h("code", null, field.name), [field.type, need && h("span.muted", null, `, ${need}`)], field.description);
  });
  return section(name, rows.length ? table(name, ["Name", "Type", "About"], rows) : h("p.muted", null, "None."));
}

function changes({ since, bump, changes }) {
  const each = changes.map((change) => h("li", null, h("span.tag", null, change.bump), " ", change.message));
  return section(`Since ${since}`, bump === "none" ? h("p.muted", null, "The contract is the same.") : h("ul.bare", null, each));
}

function version(skill) {
  const users = skill.used_by.map(({ flow, file, steps }) => {
    const how = steps.length ? `at ${steps.join(", ")}` : "indirectly";
    return h("li", null, h("a", { href: link("runs", { flow }) }, flow), ` ${how} `, h("code.muted", null, file));
  });
  const figures = h("a.button", { href: link("health", { of: skill.pin }) }, "Health");
  return h(
    "article.card",
    { "data-key": skill.pin + skill.origin },
    h("div.line", null, h("h2", null, skill.pin), h("span.grow"), figures),
    h("p.text", null, skill.description.trim()),
    skill.when && h("p.muted.text", null, `Use when: ${skill.when.trim()}`),
    skill.deprecated && notice("degraded", "Deprecated", h("p.text", null, skill.deprecated)),
    facts([["Kind", skill.kind], ["Pack", `${skill.pack}, ${skill.origin}`], ["Digest", digest(skill.digest)]]),
    skill.changes && changes(skill.changes),
    section("Pinned by", users.length ? h("ul.bare", null, users) : h("p.muted", null, "No flow.")),
    contract("Inputs", skill.inputs),
    contract("Outputs", skill.outputs),
  );
}

function entry({ name, versions }, isChosen) {
  const properties = { href: link("skills", { skill: name }), "aria-current": isChosen && "true", "data-key": name };
  const numbers = [...new Set(versions.map((each) => each.version))];
  return h("a", properties, h("span", null, name), h("span.muted", null, numbers.length > 1 ? count(numbers.length, "version") : numbers));
}

export const open = () => async (values) => {
  const { skills, faults, reloads } = await get("skills");
  const chosen = values.skill
    ? skills.find((skill) => skill.name === values.skill)
    : (skills.find((skill) => !skill.name.startsWith("std/")) ?? skills[0]);
  const latest = reloads[0] && [": the latest ", when(reloads[0].at), reloads[0].held.length ? " was held back" : " is live"];
  const history = table("Reloads", ["When", "Outcome", "What", "Took"], reloads.map(reload));
  const content = [
    heading("Skills", `${count(skills.length, "skill")}, ${faults.length ? count(faults.length, "fault") : "no faults"}.`),
    h("div.stack.faults", { "data-key": "faults" }, faults.map(fault)),
    latest && h("details.card", { open: true }, h("summary", null, "Reloads", latest), history),
    h(
      "div.catalogue",
      { "data-key": "catalogue" },
      h("nav.card", { "aria-label": "Skills" }, skills.map((skill) => entry(skill, skill === chosen))),
      h("div.stack", null, chosen?.versions.map(version) ?? h("p.card", null, "That skill is not at hand.")),
    ),
  ];
  const shown = () => values.skill && document.querySelector("article .line")?.scrollIntoView({ block: "nearest" });
  return { content, seconds: 1.5, shown };
};
