// Forms. They are left alone when the page is brought up to date, so that nothing typed is lost.

import { h } from "../dom.js";
import { session } from "../server.js";
import { label } from "../words.js";

const HINTS = { lines: "One on each line.", json: "As JSON, such as [1, 2] or {\"a\": 1}." };
let lastId = 0;

/** `submit(button)` may throw a refusal, which is then shown. */
export function form(key, submit, ...content) {
  const problem = h("p.problem", { role: "alert" });
  let isBusy = false;
  async function onsubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    [isBusy, element.ariaBusy, problem.textContent] = [true, "true", ""];
    try {
      await submit(event.submitter);
    } catch (error) {
      problem.textContent = error.message;
    }
    [isBusy, element.ariaBusy] = [false, null];
  }
  // The second half of a double click may land on the form of the next question.
  const onclick = (event) => void (event.detail > 1 && event.target.closest("button") && event.preventDefault());
  const properties = { method: "post", "data-key": key, "data-keep": true, onsubmit, onclick };
  const element = h("form", properties, content, problem);
  return element;
}

export function labelled(text, control, ...hints) {
  const id = `field-${++lastId}`;
  const hint = hints.some(Boolean) && h("p.hint", { id: `${id}-hint` }, hints.filter(Boolean).join(" "));
  control.id = id;
  if (hint) control.setAttribute("aria-describedby", hint.id);
  return h("div.field", null, h("label", { for: id }, text), control, hint);
}

/** Who is acting, for the journal. Unless the server has verified it, it is asked for once, and remembered. */
export function signature() {
  if (session.user?.name) return { element: h("p.signature.muted", null, `As ${session.user.name}`), read: () => undefined };
  const oninput = () => {
    localStorage.by = input.value;
    for (const other of document.querySelectorAll("input[name=by]")) if (other !== input) other.value = input.value;
  };
  // Enter would press the first button, which may be an approval.
  const onkeydown = (event) => void (event.key === "Enter" && event.preventDefault());
  const limits = { required: true, maxlength: 100, pattern: ".*\\S.*" };
  const input = h("input", { name: "by", value: localStorage.by, autocomplete: "name", oninput, onkeydown, ...limits });
  return { element: h("div.signature", null, labelled("Your name", input)), read: () => input.value };
}

/** The `element` for a field as the server describes it. `read()` gives what was typed, or undefined for nothing. */
export function control(field, name, isRequired, isOutermost = true) {
  const title = field.title ?? label(name);
  const text = [title, !isRequired && h("span.muted", null, " (optional)")];
  const fallback = field.choices?.find((choice) => choice.value === field.default)?.label ?? shown(field.default);
  const hints = [field.description, HINTS[field.control], fallback && `If left empty: ${fallback}`];
  if (field.control === "group") return group(field, isOutermost ? null : text, isRequired);
  if (field.control === "several") return several(field, text, hints, isRequired);
  const input = single(field);
  input.required = isRequired && field.control !== "lines";
  const read = () => (input.value || isRequired ? input.value : undefined);
  return { element: labelled(text, input, ...hints), read };
}

function shown(value) {
  if (Array.isArray(value) && value.every((each) => typeof each !== "object")) return value.join(", ");
  return value === null ? "" : typeof value === "string" ? value : JSON.stringify(value);
}

function single({ control, choices, minimum, maximum }) {
  if (control === "choice") {
    const options = choices.map((choice) => h("option", { value: choice.key }, choice.label));
    return h("select", null, h("option", { value: "" }, "Choose…"), options);
  }
  if (control === "number") return h("input", { type: "number", step: "any", min: minimum, max: maximum });
  if (control === "date") return h("input", { type: "date" });
  return h("textarea", { class: control, rows: control === "text" ? 1 : 3 });
}

function group(field, legend, isRequired) {
  const parts = field.fields.map((part) => [part.name, control(part, part.name, isRequired && part.is_required, false)]);
  const read = () => {
    const filled = parts.map(([name, part]) => [name, part.read()]).filter(([, text]) => text !== undefined);
    return filled.length || isRequired ? Object.fromEntries(filled) : undefined;
  };
  const elements = parts.map(([, part]) => part.element);
  if (!legend) return { element: elements, read };
  const hint = field.description && h("p.hint", null, field.description);
  return { element: h("fieldset", null, h("legend", null, legend), hint, elements), read };
}

function several(field, legend, hints, isRequired) {
  const boxes = field.choices.map((choice) => h("input", { type: "checkbox", value: choice.key }));
  const labels = boxes.map((box, index) => h("label.box", null, box, field.choices[index].label));
  const read = () => {
    const keys = boxes.filter((box) => box.checked).map((box) => box.value);
    return keys.length || isRequired ? keys : undefined;
  };
  const hint = h("p.hint", null, hints.filter(Boolean).join(" "));
  return { element: h("fieldset", null, h("legend", null, legend), labels, hint), read };
}
