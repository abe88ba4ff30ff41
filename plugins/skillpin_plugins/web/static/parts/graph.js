// The steps of one flow, as a graph.

import { h, svg } from "../dom.js";
import { Graph, layout } from "../vendor/dagre.esm.js";
import { cut, distinct, duration, number, sentence } from "../words.js";
import { icon } from "./status.js";

const MOST_STEPS = 150;
const [WIDTH, HEIGHT] = [212, 68];
let last = {};

/** For each step, those that it comes after directly. An arrow that others imply would only be in the way. */
function directlyAfter(nodes) {
  const indexes = new Map(nodes.map((node, index) => [node.name, index]));
  const after = nodes.map((node) => node.after.map((name) => indexes.get(name)).filter((index) => index >= 0));
  const known = [];
  const above = (index) => (known[index] ??= new Set(after[index].flatMap((each) => [each, ...above(each)])));
  return after.map((those) => those.filter((one) => !those.some((other) => above(other).has(one))));
}

/** Downwards, unless so many steps stand side by side that it is narrower from left to right. */
function laidOut(nodes) {
  const shape = JSON.stringify(nodes.map((node) => [node.name, node.after]));
  if (last.shape !== shape) {
    const down = towards("TB", nodes);
    const across = down.graph().width > 4 * WIDTH && towards("LR", nodes);
    last = { shape, graph: across && across.graph().width < down.graph().width ? across : down };
  }
  return last.graph;
}

function towards(rankdir, nodes) {
  const graph = new Graph().setGraph({ rankdir, nodesep: 20, ranksep: rankdir === "LR" ? 48 : 32, marginx: 6, marginy: 6 });
  nodes.forEach((_, index) => graph.setNode(`n${index}`, { width: WIDTH, height: HEIGHT }));
  directlyAfter(nodes).forEach((those, index) => those.forEach((one) => graph.setEdge(`n${one}`, `n${index}`, {})));
  layout(graph);
  return graph;
}

/** It is worked out as if the graph ran downwards. One that runs across is mirrored there and back. */
function arrow(graph, edge) {
  const isAcross = graph.graph().rankdir.toUpperCase() === "LR";
  const turned = ({ x, y }) => (isAcross ? { x: y, y: x } : { x, y });
  const half = (isAcross ? WIDTH : HEIGHT) / 2;
  const [from, to] = [edge.v, edge.w].map((name) => turned(graph.node(name)));
  const end = { x: to.x, y: to.y - half - 5 };
  // It passes the rows between at the places that the layout has kept free.
  const rows = new Set(graph.nodes().map((name) => turned(graph.node(name)).y));
  const passes = graph.edge(edge).points.slice(1, -1).map(turned).filter((point) => rows.has(point.y));
  let at = { x: from.x, y: from.y + half };
  let d = `M${at.x} ${at.y}`;
  for (const { x, y } of [...passes.flatMap(({ x, y }) => [-1, 1].map((way) => ({ x, y: y + way * half }))), end]) {
    d += `C${at.x} ${(at.y + y) / 2} ${x} ${(at.y + y) / 2} ${x} ${y}`;
    at = { x, y };
  }
  const head = svg("path", { class: "head", d: `M${end.x - 4} ${end.y - 1}h8l-4 6z` });
  return svg("g", { transform: isAcross && "matrix(0 1 1 0 0 0)" }, svg("path", { class: "edge", d }), head);
}

function progress(node) {
  if (node.counts) {
    const { succeeded = 0, degraded = 0, failed = 0 } = node.counts;
    if (failed && node.status !== "running") return `${number(failed)} of ${number(node.total)} failed`;
    return `${number(succeeded + degraded)} of ${number(node.total)}`;
  }
  return node.attempts > 1 ? `${node.attempts} attempts` : node.status === "skipped" ? "" : duration(node.seconds);
}

const markOf = (node) => (node.loops ? "loop" : node.is_flow ? "flow" : node.conditional ? "if" : "");

function box(node, shortName, { x, y }, href, isChosen) {
  const state = [sentence(node.status), progress(node)].filter(Boolean).join(" · ");
  const [name, version] = node.uses.split("@");
  const size = { width: WIDTH, height: HEIGHT, rx: 9 };
  const properties = { href, class: `node ${node.status}`, "data-key": node.path, "aria-current": isChosen && "true" };
  return svg(
    "a",
    { ...properties, transform: `translate(${x - WIDTH / 2} ${y - HEIGHT / 2})` },
    svg("title", null, `${node.name}: ${state}\n${node.uses}`),
    node.loops && svg("rect", { ...size, x: 4, y: 4 }),
    svg("rect", size),
    icon(node.status, { x: 11, y: 11 }),
    svg("text", { class: "name", x: 34, y: 24 }, shortName),
    svg("text", { class: "mark", x: WIDTH - 11, y: 23 }, markOf(node)),
    svg("text", { class: "pin", x: 34, y: 41 }, `${cut(name, Math.max(25 - version.length, 8))}@${cut(version, 17)}`),
    svg("text", { class: "state", x: 34, y: 57 }, state),
  );
}

export function graph(nodes, linkTo, isChosen) {
  if (nodes.length > MOST_STEPS || !nodes.length) {
    return h("p.muted", null, nodes.length ? "There are too many steps to draw. The timeline has them all." : "No steps.");
  }
  const placed = laidOut(nodes);
  const { width, height } = placed.graph();
  const style = { maxWidth: `${width}px`, minWidth: `${width * 0.72}px` };
  const [short, long] = [16, 20].map((most) => distinct(nodes.map((node) => node.name), most));
  const names = nodes.map((node, index) => (markOf(node) ? short : long)[index]);
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, style, role: "group", "aria-label": "Graph" },
    placed.edges().map((edge) => arrow(placed, edge)),
    nodes.map((node, index) => box(node, names[index], placed.node(`n${index}`), linkTo(node), isChosen(node))),
  );
  return h("div.graph", null, drawing);
}
