// Peers choose much of the text on this page, so it enters only as text nodes.

/** Makes an element from "tag.class.class". Children that are falsy are left out. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".").filter(Boolean);
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** Is el for text that may be cut short, and shows the whole when pointed at. */
export function clipped(selector, text) {
  return Object.assign(el(`${selector}.clip`, text), { title: text });
}

export const byId = (id) => document.getElementById(id);

const figures = (n) => String(Number(n.toPrecision(3)));

export function time(ms) {
  if (ms <= 0) return "–";
  if (ms < 1) return `${figures(ms * 1000)} µs`;
  if (ms < 1000) return `${figures(ms)} ms`;
  return ms < 120_000 ? `${figures(ms / 1000)} s` : `${figures(ms / 60_000)} min`;
}

export const rate = (n) => (n < 1000 ? `${Number(n.toPrecision(n < 100 ? 2 : 3))}/s` : `${figures(n / 1000)}k/s`);

export function percent(part, whole) {
  const share = (100 * part) / whole;
  return share < 1 ? "<1%" : `${Math.min(Math.round(share), part < whole ? 99 : 100)}%`;
}
