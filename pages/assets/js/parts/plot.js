// What the figures share: an SVG that stretches, an axis, and a tip that follows the pointer.

import { h, svg } from "../lib/dom.js";

/** Of every plot, in its own units. */
export const WIDTH = 1000;

const STEPS_MS = [
  10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 2e4, 3e4, 6e4, 12e4, 3e5, 6e5, 12e5, 18e5, 36e5,
];

const tip = h("div.tip");
addEventListener("hashchange", () => tip.remove());

/**
 * `inspect` is given a point in the plot's units. If something is there, it returns its `text`
 * and optionally an `href`.
 */
export function plot({ label, height, style, inspect }, ...shapes) {
  function pointedAt({ currentTarget, clientX, clientY }) {
    const box = currentTarget.getBoundingClientRect();
    return inspect(
      ((clientX - box.left) / box.width) * WIDTH,
      ((clientY - box.top) / box.height) * height,
    );
  }
  function onpointermove(event) {
    const found = pointedAt(event);
    event.currentTarget.style.cursor = found?.href ? "pointer" : "";
    if (!found) return tip.remove();
    tip.textContent = found.text;
    document.body.append(tip);
    tip.style.left = `${Math.min(event.clientX + 12, innerWidth - 380)}px`;
    tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight)}px`;
  }
  function onclick(event) {
    const href = pointedAt(event)?.href;
    if (href) location.hash = href;
  }
  const frame = {
    viewBox: `0 0 ${WIDTH} ${height}`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": label,
  };
  return svg(
    "svg",
    { ...frame, style, onpointermove, onclick, onpointerleave: () => tip.remove() },
    shapes,
  );
}

/** At most `most` round times between the two. */
export function ticks(from_ms, to_ms, most) {
  const least = (to_ms - from_ms) / most;
  const step = STEPS_MS.find((it) => it >= least) ?? Math.ceil(least / 36e5) * 36e5;
  const first = Math.ceil(from_ms / step) * step;
  return Array.from(
    { length: Math.floor((to_ms - first) / step) + 1 },
    (_, at) => first + at * step,
  );
}

/** `marks` are pairs of a place in a plot's units and a label. */
export const axis = (marks) =>
  h(
    "div.axis",
    { "aria-hidden": true },
    marks.map(([x, label]) =>
      h(x ? "span" : "span.origin", { style: { left: `${(100 * x) / WIDTH}%` } }, label),
    ),
  );

/** A row of a figure that has one for each node. */
export const lane = (key, label, content, style) =>
  h("div.lane", { key, style }, h("div", label), content);

export const box = (x, y, width, height) =>
  `M${x.toFixed(3)} ${y}h${width.toFixed(3)}v${height}H${x.toFixed(3)}z`;
