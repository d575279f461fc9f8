import { byId, clipped, el, time } from "./dom.js";
import { drawGraph } from "./graph.js";
import { drawWaterfall } from "./waterfall.js";

const interval = 1000;
const dwell = 3000; // the least time for which a trace stays

let chain = { nodes: [], edges: [], recent: [] };
let live = true;
let shown = ""; // the ID whose trace is drawn
let shownAt = 0;

async function ask(path) {
  try {
    const response = await fetch(path, { method: "POST" });
    return response.ok ? await response.json() : { error: await response.text() };
  } catch {
    return { error: "The dashboard has stopped." };
  }
}

const nameOf = (id) => chain.nodes.find((node) => node.id === id)?.name ?? "";
const troubled = (request) => request.code || request.degraded;

function setVerdict(tone, ...parts) {
  const verdict = byId("verdict");
  verdict.className = tone;
  const next = el("span", parts);
  if (next.textContent !== verdict.textContent) verdict.replaceChildren(next);
}

function drawVerdict() {
  const edge = chain.edges.find((e) => e.blamed);
  if (edge) {
    setVerdict("bad", "Failures begin at ", el("strong", `${nameOf(edge.from)} → ${nameOf(edge.to)}`),
      ` · ${edge.began} of ${edge.requests} calls of ${edge.op} failed there · last error: ${edge.code}`);
  } else if (chain.edges.some((e) => e.downstream > 0)) {
    setVerdict("warn", "Failures begin beyond the nodes that can be inspected");
  } else if (chain.edges.some((e) => e.requests > 0)) {
    setVerdict("good", "No failures in the last minute");
  } else {
    setVerdict("idle", "No calls in the last minute");
  }
}

function requestRow(request) {
  const tone = request.degraded ? "warn" : request.code ? "bad" : "good";
  const row = el(`a.request.${request.trace === shown ? "chosen" : ""}`,
    el("time", new Date(request.end).toLocaleTimeString([], { hourCycle: "h23" })),
    clipped("span", request.op),
    el("span.figure", time(request.took_ms)),
    el(`span.chip.${tone}`, request.degraded ? "degraded" : request.code || "ok"));
  return Object.assign(row, { href: `#${request.trace}`, id: `request-${request.trace}` });
}

function drawRecent() {
  const focused = document.activeElement.id;
  const rows = chain.recent.filter((r) => troubled(r) || !byId("troubled").checked).map(requestRow);
  byId("recent").replaceChildren(...(rows.length ? rows : [el("p.empty", "None yet.")]));
  if (focused.startsWith("request-")) byId(focused)?.focus({ preventScroll: true });
}

function draw() {
  const cut = drawGraph(byId("graph"), chain) || chain.cut;
  byId("about").textContent = cut ? "the last minute · only a part of a larger chain" : "the last minute";
  drawVerdict();
  if (!byId("recent").matches(":hover")) drawRecent(); // rows hold still under the pointer
}

async function showTrace(id) {
  if (id === shown) return;
  shown = id;
  shownAt = Date.now();
  drawRecent();
  const trace = await ask(`trace?id=${encodeURIComponent(id)}`);
  if (id !== shown) return;
  byId("trace-id").textContent = trace.id ?? "";
  drawWaterfall(byId("waterfall"), trace);
}

/** Until the reader chooses one, the trace is the latest with trouble, or else the latest of all. */
function chooseTrace() {
  const best = chain.recent.find(troubled) ?? chain.recent[0];
  if (location.hash.length > 1) showTrace(location.hash.slice(1));
  else if (best && Date.now() - shownAt > dwell && !byId("trace").matches(":hover")) showTrace(best.trace);
}

async function poll() {
  if (live && !document.hidden) {
    const answer = await ask("chain");
    document.body.classList.toggle("stale", Boolean(answer.error));
    if (answer.error) {
      setVerdict("bad", answer.error);
    } else if (live) {
      chain = answer;
      draw();
      chooseTrace();
    }
  }
}

byId("live").addEventListener("click", ({ target }) => {
  live = !live;
  target.textContent = live ? "Live" : "Paused";
  target.setAttribute("aria-pressed", live);
});
byId("find").addEventListener("submit", (event) => {
  event.preventDefault();
  shown = "";
  location.hash = event.target.elements.trace.value.trim().toLowerCase();
  chooseTrace();
});
byId("troubled").addEventListener("change", drawRecent);
addEventListener("hashchange", chooseTrace);
addEventListener("resize", draw);

drawWaterfall(byId("waterfall"), { error: "Choose a request to see its hops." });
(function repeat() {
  poll().finally(() => setTimeout(repeat, interval));
})();
