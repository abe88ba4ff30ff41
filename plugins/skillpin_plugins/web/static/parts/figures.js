// The figures of `skillpin stats`, in its words, and the ways to the runs that they count.

import { h } from "../dom.js";
import { link } from "../server.js";
import { sentence } from "../words.js";

/** By figure, the filter `had` of the runs that it counts. */
export const HAD = { failure_rate: "failure", retry_rate: "retry", fallback_rate: "fallback", rejection_rate: "rejection", rejections: "rejection" };

export const titleOf = (column) => sentence(column.toLowerCase());

/** The address of the runs of a flow, of a pin, or with no `name` of all. */
export function runsOf(name, filters) {
  return link("runs", { [/.\/.+@./.test(name) ? "skill" : "flow"]: name, ...filters });
}

export const runLinks = (ids) => ids.map((id, index) => [index > 0 && ", ", h("a", { href: link("run", { id }) }, id)]);
