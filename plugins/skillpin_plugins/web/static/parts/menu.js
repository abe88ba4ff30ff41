// The bar at the top.

import { h } from "../dom.js";
import { link, session } from "../server.js";
import { count, number } from "../words.js";

const ENTRIES = [
  ["runs", "Runs"],
  ["inbox", "Inbox", "questions", "open question"],
  ["skills", "Skills", "faults", "fault"],
  ["upgrades", "Upgrades"],
  ["health", "Health", "breaches", "alert"],
  ["schedules", "Schedules"],
];
const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;

function switchTheme() {
  const isSystemDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : isSystemDark;
  root.dataset.theme = isDark ? "light" : "dark";
  if (isDark === isSystemDark) localStorage.theme = root.dataset.theme;
  else localStorage.removeItem("theme"); // Back to following the system.
}

/** Nobody is signed in if there is no `current` entry. */
export function menu(current, summary, signOut) {
  const entries = ENTRIES.map(([name, text, key, noun]) => {
    const n = summary?.[key];
    const pill = n > 0 && h("span.pill", { class: key, role: "img", "aria-label": count(n, noun) }, number(n));
    return h("a", { href: link(name), "aria-current": name === current && "page" }, text, pill);
  });
  const { name, roles } = session.user ?? {};
  return [
    h("a.brand", { href: link("runs") }, h("img", { src: "ui/static/icon.svg", alt: "" }), "skillpin"),
    h("span.project", null, summary?.project),
    current && h("nav", { "aria-label": "Pages" }, entries),
    h(
      "div.tools",
      null,
      name && h("span.user", null, name, h("span.muted", null, ` (${roles.join(", ")})`)),
      summary?.is_signed_in && h("button.quiet", { onclick: signOut, "data-key": "out" }, "Sign out"),
      h("button.quiet.theme", { onclick: switchTheme, "aria-label": "Light or dark", title: "Light or dark" }),
    ),
  ];
}
