import { clipped, el, percent, rate, time } from "./dom.js";
import { layout } from "./layout.js";

const maxEdges = 200;
const maxPools = 4;

function health(edge) {
  if (edge.blamed) return "blamed";
  if (edge.began + edge.downstream > 0 || edge.breaker) return "troubled";
  return edge.requests > 0 ? "well" : "idle";
}

function meter(kind, label, used, limit) {
  const fill = el(`i.${kind}`);
  fill.style.width = `${used > 0 ? Math.max(3, Math.min(100, (100 * used) / limit)) : 0}%`;
  return [el("span", label), el("span.track", fill), el("span.figure", `${used} / ${limit}`)];
}

function poolRow(pool) {
  return el("div.pool",
    el("div.pool-name", clipped("span", pool.name), pool.overdue > 0 && el("span.chip.bad", `${pool.overdue} overdue`)),
    el("div.meters", meter("run", "running", pool.running, pool.concurrency), meter("queue", "queued", pool.queued, pool.queue)));
}

function nodeCard(node, blamed) {
  const load = (p) => p.overdue + p.queued + p.running / p.concurrency;
  const pools = node.pools.length > maxPools ? node.pools.toSorted((a, b) => load(b) - load(a)) : node.pools;
  return el(`div.node.${node.seen ? "seen" : "unseen"}.${blamed ? "blamed" : ""}`,
    el("div.title", Object.assign(clipped("strong", node.name), { title: node.id }), node.draining && el("span.chip.warn", "draining")),
    pools.slice(0, maxPools).map(poolRow),
    pools.length > maxPools && el("div.note", `and ${pools.length - maxPools} quieter pools`),
    !node.seen && el("div.note", node.gap || "not inspected"));
}

function edgeCard(edge) {
  const stat = (label, value, tone = "") => el(`div.${tone}`, el("span", label), el("b", value));
  return el(`div.edge.${health(edge)}`,
    edge.blamed && el("div.pointer", "Failure began here"),
    el("div.title", clipped("strong", edge.op), el("span.figure", rate(edge.rate))),
    el("div.stats",
      stat("p50", time(edge.p50_ms)),
      stat("p99", time(edge.p99_ms)),
      stat("errors", edge.errors > 0 ? percent(edge.errors, edge.requests) : "0", edge.errors > 0 ? "hurt" : "")),
    el("div.chips",
      edge.breaker && el("span.chip.bad", `breaker ${edge.breaker}`),
      edge.began > 0 && !edge.breaker && el("span.chip.bad", edge.code),
      edge.downstream > 0 && el("span.chip.warn", "passed on"),
      edge.fallbacks > 0 && el("span.chip.warn", `${edge.fallbacks} degraded`)));
}

function svg(tag, attributes = {}) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  return element;
}

/** Draws an edge through the cells that the browser has placed. */
function line({ edge, path, backward }) {
  const side = (cell, right) => [cell.element.offsetLeft + (right ? cell.element.offsetWidth : 0), cell.element.offsetTop + cell.element.offsetHeight / 2];
  const loop = path[0] === path.at(-1);
  let points = path.flatMap((cell) => [side(cell, false), side(cell, true)]).slice(1, -1);
  if (loop) points = [[0, -8], [1, -8], [1, 8], [0, 8]].map(([i, dy]) => [points[i][0], points[i][1] + dy]);
  if (backward) points.reverse();
  const curves = points.slice(1).map(([x, y], i) => {
    const [fromX, fromY] = points[i];
    return `C${(fromX + x) / 2},${fromY} ${(fromX + x) / 2},${y} ${x},${y}`;
  });
  const [x, y] = points.at(-1);
  const tail = backward || loop ? 9 : -9;
  const group = svg("g", { class: health(edge) });
  group.append(
    svg("path", { class: "wire-line", d: `M${points[0]}${curves.join("")}` }),
    svg("path", { class: "arrow", d: `M${x},${y}l${tail},-5v10z` }));
  return group;
}

export function drawGraph(into, chain) {
  const urgency = (e) => (e.blamed ? Infinity : e.errors * 1000 + e.requests);
  const edges = chain.edges.length > maxEdges ? chain.edges.toSorted((a, b) => urgency(b) - urgency(a)).slice(0, maxEdges) : chain.edges;
  const culprit = edges.find((e) => e.blamed)?.to;
  const { columns, routes } = layout(chain.nodes, edges);
  for (const cell of columns.flat()) {
    cell.element = cell.node ? nodeCard(cell.node, cell.node.id === culprit) : cell.edge ? edgeCard(cell.edge) : el("div.gap");
  }
  const lines = svg("svg", { "aria-hidden": true });
  into.replaceChildren(lines, ...columns.map((column) => el("div.column", column.map((cell) => cell.element))));
  lines.append(...routes.toSorted((a, b) => urgency(a.edge) - urgency(b.edge)).map(line));
  return edges.length < chain.edges.length;
}
