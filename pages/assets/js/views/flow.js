// A flow's latest run: the graph of its stages, and the jobs of one stage.

import { h } from "../lib/dom.js";
import { duration, moment } from "../lib/format.js";
import { toFile, toJob } from "../lib/links.js";
import { graph, isDone, stateOf } from "../parts/graph.js";
import { Pager, badge, card, empty, facts, link, notice, text } from "../parts/widgets.js";

const [RUNNING_PERIOD_MS, ENDED_PERIOD_MS] = [1500, 10_000];
const PAGE = 25;
const ADVICE = {
  interrupted: [
    "warn",
    "The run was interrupted",
    "Jobs that had started go on, but no new one starts. Run the flow again, and it adopts them.",
  ],
  failed: [
    "bad",
    "Some jobs failed",
    "Mend the cause and run the flow again. Only what is out of date will run.",
  ],
};

const urgency = (state) => ["running", "failed"].indexOf(state);

const columns = (stage) => [
  ["Name", (it) => text(it.name || stage.name), "long"],
  ["State", (it) => [badge(it.state), it.partial && badge("partial")], "tight"],
  ["Job", (it) => it.id && link(toJob(it.id), it.id), "tight"],
  ["Why", (it) => text(it.reason), "long"],
  [
    "Output",
    (it) => (isDone(it) ? link(toFile(it.output), it.output) : h("span.muted", text(it.output))),
    "long",
  ],
];

export default function flow({ path }, screen) {
  const pager = new Pager(screen, PAGE);
  let run, chosenName;

  function choose(stage) {
    chosenName = stage.name;
    pager.restart();
  }

  /** Until the user picks one, the stage that most needs looking at. */
  const chosenStage = () =>
    run.stages.find((it) => it.name === chosenName) ??
    run.stages.toSorted((a, b) => urgency(stateOf(b)) - urgency(stateOf(a)))[0];

  function jobs(stage) {
    const needs = facts([
      ["One for each", stage.for_each],
      ["Reads", stage.from.join(", ")],
      ["After", stage.after.join(", ")],
    ]);
    const rows = stage.jobs.toSorted((a, b) => urgency(b.state) - urgency(a.state));
    return card(
      `Jobs of ${stage.name}`,
      needs,
      rows.length
        ? pager.table(columns(stage), rows, (it) => it.name)
        : empty("This stage has no jobs"),
    );
  }

  function render() {
    const [stage, [tone, title, advice] = []] = [chosenStage(), ADVICE[run.state]];
    const hasAfter = run.stages.some((it) => it.after.length);
    return [
      h(
        "div.row",
        h("h1", link("#/flows", "Flows"), h("span.muted", " / "), text(run.name)),
        h("span", { role: "status" }, badge(run.state)),
      ),
      facts([
        ["Output", link(toFile(path), path)],
        ["Started", run.started_ms && moment(run.started_ms)],
        ["Took", run.finished_ms && duration(run.finished_ms - run.started_ms)],
      ]),
      advice && notice({ tone, title }, h("p", advice)),
      card(
        "Stages",
        hasAfter && h("span.muted", "A dashed arrow only waits; a solid one reads."),
        graph(run.stages, stage, choose),
      ),
      stage && jobs(stage),
    ];
  }

  return {
    title: path,
    period: () => (run.state === "running" ? RUNNING_PERIOD_MS : ENDED_PERIOD_MS),
    async load() {
      run = await screen.get("flow", { path });
    },
    render,
  };
}
