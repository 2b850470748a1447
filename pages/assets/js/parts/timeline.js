// A job's attempts over time, with a row for each node. All bars of one kind in a row are one
// path, so ten thousand attempts are a few dozen elements.

import { isRunning, quantile, shortName, workTimes } from "../lib/attempts.js";
import { h, svg } from "../lib/dom.js";
import { duration, plural } from "../lib/format.js";
import { toAttempt } from "../lib/links.js";
import { WIDTH, axis, box, lane, plot, ticks } from "./plot.js";
import { button, card, empty, legend, text } from "./widgets.js";

/** Later ones are drawn over earlier ones. */
const KINDS = [
  ["map", "map"],
  ["shuffle", "waiting for maps"],
  ["reduce", "reduce"],
  ["stopped", "killed or lost"],
  ["straggler", "straggler"],
  ["skewed", "skewed input"],
  ["failed", "failed"],
];
const NOTABLE = ["straggler", "skewed", "failed"];
const TRACK_PX = 16;
const MOST_ROW_PX = 128;
const MOST_ZOOM = 64;
const ZOOM_STEP = 4;

export class Timeline {
  zoom = 1;

  constructor(screen) {
    this.screen = screen;
  }

  render(job, attempts) {
    if (!attempts.length) return card("Timeline", null, empty("No attempt has started"));
    const span = attempts.reduce((most, it) => Math.max(most, it.until_ms - job.submitted_ms), 1);
    const x = (ms) => ((ms - job.submitted_ms) / span) * WIDTH;
    const marks = ticks(0, span, 10 * this.zoom).map((ms) => [
      x(job.submitted_ms + ms),
      ms ? duration(ms) : "0",
    ]);
    const scale = { x, marks, pixel: 1 / this.zoom, style: { width: `${100 * this.zoom}%` } };
    const byNode = [...Map.groupBy(attempts, (it) => it.node)];
    byNode.sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
    const present = new Set(
      attempts.flatMap((it) => (waitOf(it) > 0 ? [it.kind, "shuffle"] : it.kind)),
    );
    const controls = [
      legend(KINDS.filter(([kind]) => present.has(kind))),
      button("Zoom in", this.zoom < MOST_ZOOM && (() => this.zoomBy(ZOOM_STEP))),
      button("Zoom out", this.zoom > 1 && (() => this.zoomBy(1 / ZOOM_STEP))),
    ];
    const rows = byNode.map(([node, own]) => row(job, node, own, scale));
    const lanes = h(
      "div.lanes",
      { tabindex: 0, "aria-label": "Attempts by node" },
      rows,
      lane("", null, axis(marks), scale.style),
    );
    return card("Timeline", controls, h("div.inset", lanes));
  }

  zoomBy(factor) {
    this.zoom *= factor;
    this.screen.redraw();
  }
}

const waitOf = (attempt) => attempt.until_ms - attempt.started_ms - attempt.work_ms;

/** Deals attempts, which are in the order of their starts, to the fewest tracks with no overlap. */
function pack(attempts) {
  const tracks = [];
  for (const attempt of attempts) {
    const free = tracks.find((track) => track.at(-1).until_ms <= attempt.started_ms);
    if (free) free.push(attempt);
    else tracks.push([attempt]);
  }
  return tracks;
}

function row(job, node, attempts, { x, marks, pixel, style }) {
  const phases = Map.groupBy(attempts, (it) => it.phase);
  const tracks = [...phases.values()].flatMap(pack);
  const paths = new Map(
    KINDS.flatMap(([kind]) => [
      [kind, ""],
      [`${kind}.live`, ""],
    ]),
  );
  function draw(kind, from_ms, to_ms, track) {
    const width = x(to_ms) - x(from_ms);
    // Neighbours are parted where there is room, and what is notable is never too thin to see.
    const least = (NOTABLE.includes(kind) ? 3 : 0) * pixel;
    const shown = Math.max(width > 4 * pixel ? width - pixel : width, least);
    paths.set(kind, paths.get(kind) + box(x(from_ms), track + 0.1, shown, 0.8));
  }
  tracks.forEach((track, at) => {
    for (const attempt of track) {
      const { kind, phase, started_ms, until_ms, work_ms } = attempt;
      if (waitOf(attempt) > 0) draw("shuffle", started_ms, until_ms - work_ms, at);
      draw(
        kind === phase && isRunning(attempt) ? `${kind}.live` : kind,
        until_ms - work_ms,
        until_ms,
        at,
      );
    }
  });

  function inspect(pointer, y) {
    const track = tracks[Math.floor(y)] ?? [];
    const within = (slack) =>
      track.find((it) => x(it.started_ms) - slack <= pointer && pointer <= x(it.until_ms) + slack);
    const found = within(0) ?? within(3 * pixel);
    return (
      found && {
        text: describe(found),
        href: toAttempt(job.id, found.attempt, isRunning(found) ? "stack" : "log"),
      }
    );
  }
  const median = quantile(workTimes(attempts, "map"), 0.5);
  const summary =
    plural(attempts.length, "attempt") +
    (median === undefined ? "" : ` · map ≈ ${duration(median)}`);
  const height = `${Math.min(tracks.length * TRACK_PX, MOST_ROW_PX)}px`;
  const figure = plot(
    { label: `${node}: ${summary}`, height: tracks.length, style: { height }, inspect },
    svg("path.grid", { d: marks.map(([at]) => `M${at} 0V${tracks.length}`).join("") }),
    [...paths].filter(([, d]) => d).map(([kind, d]) => svg(`path.${kind}`, { d })),
  );
  return lane(`node ${node}`, [h("strong", text(node)), h("small", summary)], figure, style);
}

function describe(attempt) {
  const pace = attempt.times >= 1.5 ? `, ${attempt.times.toFixed(1)} times the median` : "";
  const lines = [
    `${shortName(attempt.attempt)} ${attempt.outcome}`,
    duration(attempt.work_ms) + pace,
    attempt.input,
    attempt.cause,
  ];
  return lines.filter(Boolean).join("\n");
}
