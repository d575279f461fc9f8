import { clipped, el, time } from "./dom.js";

const ticks = 4;
const gapReasons = new Map([["denied", "has not granted inspect"], ["unknown_operation", "runs no monitor"], ["unreachable", "did not answer"]]);

function bar(kind, from, length, whole) {
  if (length <= 0) return null;
  const element = el(`i.${kind}`);
  element.style.left = `${(100 * from) / whole}%`;
  element.style.width = `${(100 * length) / whole}%`;
  return element;
}

function hopRow(hop, trace, name) {
  const whole = trace.took_ms || 1;
  const wire = Math.max(hop.took_ms - hop.queued_ms - hop.worked_ms, 0);
  const label = el("div.who", clipped("strong", hop.op), clipped("span", `${name(hop.from)} → ${name(hop.to)}`));
  label.style.paddingLeft = `${Math.min(hop.depth, 8) * 14}px`;
  const lane = el("div.lane",
    bar("wire", hop.start_ms, hop.took_ms, whole),
    bar("queue", hop.arrived_ms, hop.queued_ms, whole),
    bar(hop.code ? "run.failed" : "run", hop.arrived_ms + hop.queued_ms, hop.worked_ms, whole));
  lane.title = `wire ${time(wire)}, queue ${time(hop.queued_ms)}, run ${time(hop.worked_ms)}\nrequest ${hop.request}`;
  return el(`div.hop.${hop.began ? "began" : ""}`, label, lane, el("span.figure", time(hop.took_ms)),
    el("div.chips",
      el(`span.chip.${hop.began ? "bad" : hop.code ? "warn" : "good"}`, hop.code || "ok"),
      hop.fallback && el("span.chip.warn", `${hop.fallback} reply`),
      hop.replayed && el("span.chip", "replayed"),
      hop.attempts > 1 && el("span.chip", `${hop.attempts} attempts`)));
}

export function drawWaterfall(into, trace) {
  if (trace.error) {
    into.replaceChildren(el("p.empty", trace.error));
    return;
  }
  const names = new Map(Object.entries(trace.names));
  const name = (id) => names.get(id) ?? (id ? `…${id.slice(-8)}` : "nobody");
  const scale = Array.from({ length: ticks + 1 }, (_, i) => el("span", i ? time((trace.took_ms * i) / ticks) : "0"));
  into.replaceChildren(
    el("div.hop.axis", el("span"), el("div.scale", scale)),
    ...trace.hops.map((hop) => hopRow(hop, trace, name)),
    ...trace.hops.filter((hop) => hop.began).map((hop) => el("p.cause",
      el("strong", `Began at ${name(hop.from)} → ${name(hop.to)}`),
      ` · ${hop.op} ended in ${hop.code}, ran: ${hop.ran}`, hop.message && el("span", hop.message))),
    ...trace.gaps.map((gap) => el("p.note",
      `${name(gap.peer)} ${gapReasons.get(gap.code) ?? `answered ${gap.code}`}, so any calls that it made may be missing.`)),
    trace.cut ? el("p.note", "The trace is larger than can be gathered, so some hops are missing.") : "");
}
