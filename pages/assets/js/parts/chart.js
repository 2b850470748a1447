// A chart of bytes a second.

import { h, svg } from "../lib/dom.js";
import { clock, rate } from "../lib/format.js";
import { WIDTH, axis, plot, ticks } from "./plot.js";

const HEIGHT = 100;
const LEAST_TOP = 2048;
/** Samples that are more periods apart than this are not joined. */
const GAP_PERIODS = 3;

/** `points` are pairs of a time and a rate, in order. */
export function chart({ label, tone, points, from_ms, to_ms, period_ms }) {
  const peak = Math.max(0, ...points.map(([, value]) => value));
  const top = 2 ** Math.ceil(Math.log2(Math.max(peak, LEAST_TOP)));
  const x = (ms) => ((ms - from_ms) / (to_ms - from_ms)) * WIDTH;
  const runs = [];
  points.forEach(([ms, value], at) => {
    if (at === 0 || ms - points[at - 1][0] > GAP_PERIODS * period_ms) runs.push([]);
    runs.at(-1).push([x(ms).toFixed(1), (HEIGHT * (1 - value / top)).toFixed(1)]);
  });
  const trace = (run) => `M${run[0]}L${run.join(" ")}`;
  const area = (run) => `${trace(run)}V${HEIGHT}H${run[0][0]}z`;

  function inspect(pointer) {
    const near = points.find(([ms]) => Math.abs(x(ms) - pointer) <= x(from_ms + period_ms / 2));
    return near && { text: `${clock(near[0])}\n${rate(near[1])}` };
  }
  return h(
    `figure.chart.${tone}`,
    h(
      "div.scale",
      { "aria-hidden": true },
      [top, top / 2, 0].map((value) => h("span", rate(value))),
    ),
    plot(
      { label: `${label}, with a peak of ${rate(peak)}`, height: HEIGHT, inspect },
      svg("path.grid", { d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${WIDTH}`).join("") }),
      svg("path.area", { d: runs.map(area).join("") }),
      svg("path.trace", { d: runs.map(trace).join("") }),
    ),
    axis(ticks(from_ms, to_ms, 6).map((ms) => [x(ms), clock(ms).slice(0, 5)])),
  );
}
