// The controls for a form as the server describes it. Each has its `element`, and `read()`, which gives what is filled
// in, or undefined for nothing. `read(true)` is for a draft, and leaves out secrets.

import { h } from "../dom.js";
import { upload } from "../server.js";
import { size } from "../words.js";
import { grouped, labelled, setError } from "./form.js";

const HINTS = { lines: "One on each line.", json: 'As JSON, such as [1, 2] or {"a": 1}.' };

/** They start with what the `draft` holds, or else with `filled`, and keep the draft up to date. */
export function controls(description, draft, filled) {
  const outermost = control({ ...description, is_required: true }, [], draft.read() ?? filled);
  const element = h("div.stack", { oninput: () => draft.save(outermost.read(true)) }, outermost.element);
  return { element, read: () => outermost.read() };
}

function control(field, path, filled) {
  const isOptional = !field.is_required || "default" in field;
  const title = [field.title, isOptional && h("span.muted", null, " (optional)")];
  const fallback = field.choices?.find((choice) => choice.value === field.default)?.label ?? shown(field.default);
  const hints = [field.description, HINTS[field.control], fallback && `If left empty: ${fallback}`];
  const make = { group, several, file: files, files }[field.control] ?? single;
  const made = make(field, { title, hints, isOptional, path }, filled);
  if (made.element.dataset) made.element.dataset.path = JSON.stringify(path);
  return made;
}

function shown(value) {
  if (Array.isArray(value) && value.every((each) => typeof each !== "object")) return value.join(", ");
  return value === null ? "" : typeof value === "string" ? value : JSON.stringify(value);
}

/** A text is sent by Enter while it has one line. Shift and Enter, or a paste, gives it more. */
function sendOnEnter(event) {
  const isPlain = event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== 229;
  if (!isPlain || event.target.value.includes("\n")) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

function input({ control, choices, title }) {
  if (control === "choice") {
    const options = choices.map((choice) => h("option", { value: choice.key }, choice.label));
    return h("select", null, h("option", { value: "" }, "Choose…"), options);
  }
  // The browser's own control for numbers would drop a comma, and so make 15 of 1,5.
  if (control === "number") return h("input", { autocomplete: "off" });
  if (control === "secret") return h("input", { type: "password", autocomplete: "off" });
  if (control === "date") return h("input", { type: "date", "data-invalid": `${title} must be a whole date.` });
  if (control === "text") return h("textarea.text", { rows: 1, onkeydown: sendOnEnter });
  return h("textarea", { class: control, rows: 3 });
}

function single(field, { title, hints, isOptional }, filled) {
  const element = input(field);
  element.ariaRequired = isOptional ? null : "true";
  if (typeof filled === "string") element.value = filled;
  if (element.selectedIndex < 0) element.selectedIndex = 0; // The draft's choice is no longer offered.
  const read = (isDraft) => (isDraft && field.control === "secret" ? undefined : element.value || undefined);
  return { element: labelled(title, element, ...hints), read };
}

function group(field, { title, hints, isOptional, path }, filled) {
  const parts = field.fields.map((part) => [part.name, control(part, [...path, part.name], filled?.[part.name])]);
  const read = (isDraft) => {
    const given = parts.map(([name, part]) => [name, part.read(isDraft)]).filter(([, text]) => text !== undefined);
    return given.length ? Object.fromEntries(given) : undefined;
  };
  const elements = parts.map(([, part]) => part.element);
  if (!path.length) return { element: elements, read };
  const isAllOrNothing = isOptional && field.fields.some((part) => part.is_required && !("default" in part));
  const rule = isAllOrNothing && "Leave all of it empty, or fill in each field that is not optional.";
  return { element: grouped(title, elements, ...hints, rule), read };
}

function several(field, { title, hints }, filled) {
  const isTicked = (choice) => Array.isArray(filled) && filled.includes(choice.key);
  const boxes = field.choices.map((choice) => h("input", { type: "checkbox", value: choice.key, checked: isTicked(choice) }));
  const labels = boxes.map((box, index) => h("label.box", null, box, field.choices[index].label));
  const read = () => {
    const keys = boxes.filter((box) => box.checked).map((box) => box.value);
    return keys.length ? keys : undefined;
  };
  return { element: grouped(title, labels, ...hints), read };
}

/** A file is uploaded as soon as it is chosen, so that a draft can name it. */
function files(field, { title, hints }, filled) {
  const isMany = field.control === "files";
  let stored = [filled].flat().filter((each) => each?.$file).slice(0, isMany ? undefined : 1);
  const list = h("ul.bare", { "aria-live": "polite" });
  const picker = h("input", { type: "file", multiple: isMany, onchange: add });

  function update(now) {
    stored = now;
    list.replaceChildren(...stored.map(entry));
    element.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function entry(file) {
    const onclick = () => update(stored.filter((other) => other !== file));
    const remove = h("button.quiet", { type: "button", onclick, "aria-label": `Remove ${file.name}` }, "Remove");
    return h("li.line", null, h("span.text", null, file.name), h("span.muted", null, size(file.size)), remove);
  }

  let uploads = 0;
  async function add() {
    const chosen = [...picker.files];
    picker.value = "";
    setError(element, "");
    if (!isMany && chosen.length) update([]); // If the upload fails, the earlier file must not be sent in its place.
    picker.setCustomValidity(`${field.title} is still being uploaded. Try again when it is listed.`);
    uploads += 1;
    for (const file of chosen) {
      list.append(h("li.muted", null, `Uploading ${file.name}…`));
      try {
        const added = await upload(file);
        update(isMany ? [...stored, added] : [added]);
      } catch (error) {
        update(stored);
        setError(element, `${file.name} was not uploaded. ${error.message}`);
      }
    }
    if (--uploads === 0) picker.setCustomValidity("");
  }

  const element = labelled(title, picker, ...hints);
  element.append(list);
  update(stored);
  return { element, read: () => (isMany && stored.length ? stored : stored[0]) };
}
