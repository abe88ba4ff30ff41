// Starts a flow or a skill, from a form that is made from its inputs.

import { h } from "../dom.js";
import { control, form } from "../parts/form.js";
import { chooser, empty, heading } from "../parts/layout.js";
import { get, link, send } from "../server.js";

export const [title, menu] = ["Start a run", "runs"];

function inputs(offer, description) {
  const fields = control(description, "inputs", true);
  async function submit() {
    const { id } = await send("start", { name: offer.name, filled: fields.read() });
    location.assign(link("run", { id }));
  }
  const none = !description.fields.length && h("p.muted", null, "It takes no inputs.");
  return form(offer.name + JSON.stringify(description), submit, fields.element, none, h("button.primary", null, "Start"));
}

export const open = () => async (values) => {
  const { offers, form } = await get("offers", values);
  const chosen = offers.find((offer) => offer.name === values.name);
  const options = offers.toSorted((a, b) => b.is_flow - a.is_flow).map((offer) => [offer.name, offer.title]);
  const card = h(
    "section.card.stack",
    null,
    chooser("Flow or skill", chosen?.name, [["", "Choose…"], ...options], (name) => link("start", { name })),
    chosen && [h("p.muted.text", null, chosen.about.trim()), inputs(chosen, form)],
  );
  const none = empty("Nothing is on offer", "Add a flow to the project, or see the faults under Skills.");
  return { content: h("div.narrow", null, heading("Start a run"), offers.length ? card : none), seconds: 3 };
};
