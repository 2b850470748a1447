// A job's attempts as a table. It starts with those that are running, the longest first, so a
// hung attempt's stack is the first link in it.

import { isRunning, shortName } from "../lib/attempts.js";
import { h } from "../lib/dom.js";
import { count, duration, percent } from "../lib/format.js";
import { toAttempt } from "../lib/links.js";
import { Pager, badge, card, choices, empty, search, text } from "./widgets.js";

const PAGE = 15;
const FILTERS = {
  All: () => true,
  Running: isRunning,
  Failed: (it) => it.outcome === "failed",
  Slow: (it) => it.kind === "straggler" || it.kind === "skewed",
};

const urgency = (attempt) => ["failed", "running"].indexOf(attempt.outcome);

export class AttemptTable {
  filter = "All";
  words = "";

  constructor(screen) {
    this.pager = new Pager(screen, PAGE);
  }

  render(job, attempts) {
    const change = (changes) => Object.assign(this, changes).pager.restart();
    const mentions = (it) =>
      [it.attempt, it.node, it.input].some((words) => words.includes(this.words));
    const rows = attempts.filter(FILTERS[this.filter]).filter(mentions);
    rows.sort((a, b) => urgency(b) - urgency(a) || b.work_ms - a.work_ms);
    const options = Object.entries(FILTERS).map(([name, test]) => [
      name,
      `${name} ${count(attempts.filter(test).length)}`,
    ]);
    const controls = [
      search("Filter by attempt, node or input", {
        oninput: (event) => change({ words: event.target.value }),
      }),
      choices("Which attempts", options, this.filter, (filter) => change({ filter })),
    ];
    const body = rows.length
      ? this.pager.table(columns(job), rows, (it) => it.attempt)
      : empty("No attempt matches");
    return card("Attempts", controls, body);
  }
}

const columns = (job) => [
  ["Attempt", (it) => h("code", shortName(it.attempt)), "tight"],
  ["Node", (it) => text(it.node), "tight"],
  ["Outcome", outcome, "tight"],
  ["Time", (it) => duration(it.work_ms), "number"],
  ["× median", pace, "number"],
  ["Input and status", (it) => [text(it.input), h("small", text(it.cause || it.status))], "long"],
  [h("span.unseen", "Links"), (it) => links(job, it), "tight.number"],
];

export const outcome = (attempt) => [
  badge(
    isRunning(attempt) ? `running ${percent(attempt.progress)}` : attempt.outcome,
    isRunning(attempt) ? "busy" : undefined,
  ),
  attempt.speculative && badge("backup"),
  attempt.kind === "skewed" && badge("skewed", "skewed"),
  attempt.kind === "straggler" && badge("straggler", "warn"),
];

const pace = (attempt) => (Number.isNaN(attempt.times) ? "–" : attempt.times.toFixed(1));

function links(job, { attempt, outcome, cause }) {
  const to = (tab, label) =>
    h(
      "a.button.small",
      {
        key: tab,
        href: toAttempt(job.id, attempt, tab),
        "aria-label": `${label} of ${shortName(attempt)}`,
      },
      label,
    );
  // An attempt that has ended has a stack only if it timed out, and then its cause says so.
  const hasStack = outcome === "running" || cause.includes("dfs job stack");
  return [hasStack && to("stack", "Stack"), to("log", "Log")];
}
