// Figures over time, as bars or as lines. Series differ in pattern too, and not in colour alone.

import { h, svg } from "../dom.js";

/** The nearest round number above, whose half is round too. */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= value * 0.999999);
}

function lines(series, top) {
  const drawn = series.map(({ values, look }) => {
    const at = (value, index) => `${((index + 0.5) * 100) / values.length} ${100 - (100 * value) / top}`;
    const joined = values.map((v, i) => (v === null ? "" : `${i && values[i - 1] !== null ? "L" : "M"}${at(v, i)}`));
    const dots = values.map((v, i) => (v === null ? "" : `M${at(v, i)}h.001`));
    return svg("g", { class: look }, svg("path", { d: joined.join("") }), svg("path", { class: "dots", d: dots.join("") }));
  });
  return svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, drawn.reverse());
}

/**
 * `times` name the stretches of time. Each of `series` has a `name`, `values` and a `look`, and perhaps the `texts` of
 * its values and the `limit` of an alert. Bars are stacked.
 */
export function chart(title, times, series, { format, areBars = false }) {
  const sums = times.map((_, index) => series.reduce((sum, each) => sum + each.values[index], 0));
  const highest = Math.max(...(areBars ? sums : series.flatMap((each) => each.values)));
  // A limit that is far above the figures would flatten them.
  const limited = series.filter((each) => each.limit <= (4 * highest || Infinity));
  const top = ceiling(areBars ? Math.max(highest, 2) : Math.max(highest, ...limited.map((each) => each.limit)) || 1);
  const share = (value) => `${(100 * value) / top}%`;
  const columns = times.map((time, index) => {
    const figures = series.map(({ name, values, texts }) => `${name}: ${texts?.[index] ?? format(values[index])}`);
    const bars = areBars && series.map(({ values, look }) => h("span", { class: look, style: { height: share(values[index]) } }));
    const text = [time, ...figures].join("\n");
    return h("div.column", { title: text, role: "img", "aria-label": text }, bars);
  });
  const limits = limited.map(({ name, limit }) =>
    h("div.limit", { style: { bottom: share(limit) } }, h("span", null, `Alert: ${name} over ${format(limit)}`)),
  );
  const key = (look) => (areBars ? h("span.swatch", { class: look }) : svg("svg", { class: look }, svg("path", { d: "M1 5h20" })));
  return h(
    "figure.card.chart",
    { "data-key": title },
    h("figcaption", null, h("h2", null, title), series.map(({ name, look }) => h("span.key", null, key(look), name))),
    h("div.scale", { "aria-hidden": "true" }, [top, top / 2, 0].map((value) => h("span", null, format(value)))),
    h("div.plot", null, !areBars && lines(series, top), columns, limits),
    h("div.times", { "aria-hidden": "true" }, h("span", null, times[0]), h("span", null, "now")),
  );
}
