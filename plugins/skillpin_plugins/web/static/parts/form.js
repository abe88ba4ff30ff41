// Forms, and their errors. They are left alone when the page is brought up to date, so that nothing typed is lost.

import { h } from "../dom.js";
import { session } from "../server.js";

let lastId = 0;

/** `submit(button)` may throw a refusal. Each of its errors is then shown beside its field, or else below them all. */
export function form(key, submit, ...content) {
  const problem = h("p.problem", { role: "alert" });
  let isBusy = false;
  async function onsubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    problem.textContent = "";
    if (showErrors(element, browsersErrors(element))) return;
    [isBusy, element.ariaBusy] = [true, "true"];
    try {
      await submit(event.submitter);
    } catch (error) {
      const fields = (error.fields ?? []).map(({ path, message }) => [fieldAt(element, path), message]);
      showErrors(element, fields.filter(([field]) => field));
      if (!fields.length || fields.some(([field]) => !field)) problem.textContent = error.message;
    }
    [isBusy, element.ariaBusy] = [false, null];
  }
  // The second half of a double click may land on the form of the next question.
  const onclick = (event) => void (event.detail > 1 && event.target.closest("button") && event.preventDefault());
  const properties = { method: "post", novalidate: true, "data-key": key, "data-keep": true, onsubmit, onclick };
  const element = h("form", properties, content, problem);
  return element;
}

const fieldAt = (form, path) => [...form.querySelectorAll("[data-path]")].find((each) => each.dataset.path === JSON.stringify(path));

/** What only the browser can know, such as half a date. A control's `data-invalid` has the words for it. */
function browsersErrors(form) {
  const invalid = [...form.querySelectorAll(":is(input, textarea):invalid")];
  return invalid.map((each) => [each.closest(".field"), each.dataset.invalid ?? each.validationMessage]);
}

/** Shows these pairs of a field and its error in place of any earlier ones, and tells whether there are any. */
function showErrors(form, errors) {
  for (const field of form.querySelectorAll(".field")) setError(field, "");
  for (const [field, message] of errors) setError(field, message);
  errors[0]?.[0].querySelector("input, select, textarea")?.focus();
  return errors.length > 0;
}

export function setError(field, message) {
  field.querySelector(":scope > .problem").textContent = message;
  const control = field.querySelector(":scope > :is(input, select, textarea)");
  if (control) control.ariaInvalid = message ? "true" : null;
}

/** The hint and the place for an error, which describe `control`. */
function notes(control, hints) {
  const id = `field-${++lastId}`;
  control.id = id;
  control.setAttribute("aria-describedby", `${id}-error ${id}-hint`);
  return [h("p.problem", { id: `${id}-error` }), h("p.hint", { id: `${id}-hint` }, hints.filter(Boolean).join(" "))];
}

export function labelled(text, control, ...hints) {
  const below = notes(control, hints);
  return h("div.field", null, h("label", { for: control.id }, text), control, below);
}

/** Several controls under one legend. */
export function grouped(legend, content, ...hints) {
  const fieldset = h("fieldset.field", null, h("legend", null, legend));
  fieldset.append(...notes(fieldset, hints).reverse(), ...content);
  return fieldset;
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
  const limits = { required: true, maxlength: 100, pattern: ".*\\S.*", "data-invalid": "Fill in your name, for the record." };
  const input = h("input", { name: "by", value: localStorage.by, autocomplete: "name", oninput, onkeydown, ...limits });
  return { element: h("div.signature", null, labelled("Your name", input)), read: () => input.value };
}
