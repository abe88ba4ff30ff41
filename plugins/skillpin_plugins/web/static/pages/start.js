// Starts a flow or a skill, from a form that is made from its inputs. With `again`, those of that run are filled in.

import { h } from "../dom.js";
import { controls } from "../parts/controls.js";
import { draft } from "../parts/drafts.js";
import { form } from "../parts/form.js";
import { chooser, empty, heading } from "../parts/layout.js";
import { notice } from "../parts/status.js";
import { Refusal, get, link, may, send } from "../server.js";

export const [title, menu] = ["Start a run", "runs"];

function inputs(name, description, again) {
  const key = `start ${name} ${again?.id ?? ""}`;
  const saved = draft(key);
  const fields = controls(description, saved, again?.filled);
  async function submit() {
    const { id } = await send("start", { name, filled: fields.read() ?? {} });
    saved.forget();
    location.assign(link("run", { id }));
  }
  const none = !description.fields.length && h("p.muted", null, "It takes no inputs.");
  return form(key + JSON.stringify(description), submit, fields.element, none, h("button.primary", null, "Start"));
}

function earlier({ id, flow, lost }, chosen) {
  const run = h("a", { href: link("run", { id }) }, id);
  if (!chosen) return notice("degraded", `${flow} is not on offer here`, h("p", null, "So run ", run, " cannot be started again."));
  return [
    h("p", null, "Filled in from run ", run, ". Every step will run again, on today's code."),
    chosen.title !== flow && notice("degraded", `That was a run of ${flow}`, h("p", null, `This starts ${chosen.title}.`)),
    lost.length > 0 && h("div", null, notice("degraded", "Not filled in as they were", h("p", null, `Check these: ${lost.join(", ")}.`))),
  ];
}

export const open = () => async (values) => {
  if (!may("start")) throw new Refusal(403, { message: "Your role does not let you start a run." });
  const { offers, name, form, again } = await get("offers", values);
  const chosen = offers.find((offer) => offer.name === name);
  const options = offers.toSorted((a, b) => b.is_flow - a.is_flow).map((offer) => [offer.name, offer.title]);
  const card = h(
    "section.card.stack",
    null,
    chooser("Flow or skill", name, [["", "Choose…"], ...options], (name) => link("start", { name })),
    chosen && h("p.muted.text", { "data-key": "about" }, chosen.about.trim()),
    again && earlier(again, chosen),
    chosen && inputs(name, form, again),
  );
  const none = empty("Nothing is on offer", "Add a flow to the project, or see the faults under Skills.");
  const content = h("div.narrow", null, heading("Start a run"), offers.length ? card : none);
  return { content, seconds: 3, subject: chosen?.title };
};
