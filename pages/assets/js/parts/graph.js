// A flow's stages from left to right, each in the column after the last that it needs.

import { h, svg } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { meter, text, toneOf } from "./widgets.js";

const [BOX_WIDTH, BOX_HEIGHT] = [200, 92];
const [COLUMN, ROW] = [BOX_WIDTH + 64, BOX_HEIGHT + 24];
const MARGIN = 6;
/** A stage takes the first of these that any of its jobs has. */
const PRECEDENCE = ["failed", "running", "blocked", "unpublished", "waiting", "succeeded"];

export const stateOf = (stage) =>
  PRECEDENCE.find((state) => stage.jobs.some((job) => job.state === state)) ?? "up_to_date";

export const isDone = (job) => job.state === "succeeded" || job.state === "up_to_date";

/** An edge that skips columns takes a place in each, so that it never runs under a stage. */
function layOut(stages) {
  const [places, columns, edges, passages] = [new Map(), [], [], new Map()];
  function add(column) {
    const place = { column, row: columns[column] ?? 0 };
    columns[column] = place.row + 1;
    return place;
  }
  const needs = (stage) =>
    [...new Set([...stage.from, ...stage.after])].filter((name) => places.has(name));
  for (const stage of stages) {
    places.set(
      stage.name,
      add(Math.max(-1, ...needs(stage).map((name) => places.get(name).column)) + 1),
    );
  }
  for (const stage of stages) {
    for (const name of needs(stage)) {
      const [route, end] = [[places.get(name)], places.get(stage.name)];
      for (let column = route[0].column + 1; column < end.column; column++) {
        const key = `${column} ${name}`;
        if (!passages.has(key)) passages.set(key, add(column));
        route.push(passages.get(key));
      }
      edges.push({ route: [...route, end], kind: stage.from.includes(name) ? "from" : "after" });
    }
  }
  const rows = Math.max(1, ...columns);
  const corner = ({ column, row }) => [
    MARGIN + column * COLUMN,
    MARGIN + (row + (rows - columns[column]) / 2) * ROW,
  ];
  const size = [(columns.length - 1) * COLUMN + BOX_WIDTH, (rows - 1) * ROW + BOX_HEIGHT].map(
    (it) => it + 2 * MARGIN,
  );
  return { places, edges, corner, size };
}

export function graph(stages, chosen, choose) {
  const {
    places,
    edges,
    corner,
    size: [width, height],
  } = layOut(stages);
  function edge({ route, kind }) {
    const points = route.map(corner).map(([x, y]) => [x, y + BOX_HEIGHT / 2]);
    const hops = points.slice(1).map(([x, y], at) => {
      const [middle, before] = [x - (COLUMN - BOX_WIDTH) / 2, points[at]];
      return `H${before[0] + BOX_WIDTH}C${middle} ${before[1]} ${middle - 8} ${y} ${x - 8} ${y}`;
    });
    const [start, end] = [points[0], points.at(-1)];
    return [
      svg(`path.edge.${kind}`, { d: `M${start[0] + BOX_WIDTH} ${start[1]}${hops.join("")}` }),
      svg("path.arrow", { d: `M${end}l-9 -4.5v9z` }),
    ];
  }
  function node(stage) {
    const [[left, top], state] = [corner(places.get(stage.name)), stateOf(stage)];
    const style = {
      left: `${left}px`,
      top: `${top}px`,
      width: `${BOX_WIDTH}px`,
      height: `${BOX_HEIGHT}px`,
    };
    const share = (test) => stage.jobs.filter(test).length / stage.jobs.length;
    const parts = [
      [share(isDone), "good"],
      ...["running", "failed"].map((it) => [share((job) => job.state === it), toneOf(it)]),
    ];
    const done = `${count(stage.jobs.filter(isDone).length)} of ${plural(stage.jobs.length, "job")}`;
    return h(
      `button.stage.${toneOf(state)}`,
      {
        key: stage.name,
        style,
        "aria-pressed": `${stage === chosen}`,
        onclick: () => choose(stage),
      },
      h("strong", text(stage.name)),
      meter(`Jobs of ${stage.name}`, ...parts),
      h("small.muted", h("span.toned", state.replaceAll("_", " ")), ` · ${done}`),
    );
  }
  const style = { width: `${width}px`, height: `${height}px` };
  const lines = svg("svg", { width, height, "aria-hidden": true }, edges.map(edge));
  return h("div.scroller.inset", h("div.stages", { style }, lines, stages.map(node)));
}
