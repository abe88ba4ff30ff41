// Builds elements, and brings the page in line with them. Data only ever becomes text nodes and attribute values.

function fill(element, properties, children) {
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (value === undefined || value === null || value === false) continue;
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** `h("a.button.primary", {href}, "Text")`. Children that are false, null or empty are left out. */
export function h(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = fill(document.createElement(name), properties, children);
  if (classes.length) element.classList.add(...classes);
  return element;
}

export function svg(name, properties, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", name), properties, children);
}

/**
 * Makes `parent` hold `children`, changing as little as it can, so that focus, selection and scrolling stay.
 * An element is matched by its `data-key`, or else by its order. One with `data-keep` is then left as it is.
 */
export function show(parent, ...children) {
  patchChildren(parent, h("div", null, children));
}

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function patchChildren(parent, fresh) {
  const unused = Map.groupBy(parent.childNodes, keyOf);
  const wanted = [...fresh.childNodes].map((node) => {
    const old = unused.get(keyOf(node))?.shift();
    if (old) patch(old, node);
    return old ?? node;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patch(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.hasAttribute("data-keep")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (name === "style") old.style.cssText = fresh.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  for (const name of ["onclick", "onchange", "oninput"]) old[name] = fresh[name];
  const choice = fresh.value;
  patchChildren(old, fresh);
  if (old.nodeName === "SELECT" && old.value !== choice) old.value = choice;
  if (old.type === "search" && old !== document.activeElement) old.value = choice;
}
