// Says what went wrong with a job, and what is slowing it.

import { isRunning, shortName } from "../lib/attempts.js";
import { h } from "../lib/dom.js";
import { bytes, count, duration, plural } from "../lib/format.js";
import { toAttempt } from "../lib/links.js";
import { facts, link, listing, notice, text } from "./widgets.js";

const MOST_LISTED = 3;

export const jobNotices = (job, attempts) => [
  job.failure && failure(job),
  job.skipped.length > 0 && skipped(job),
  job.skew.length > 0 && skew(job),
  stragglers(
    job,
    attempts.filter((it) => it.kind === "straggler"),
  ),
  job.avoided_nodes.length > 0 &&
    notice(
      { tone: "warn", title: "Tasks kept failing on some nodes" },
      h("p", "It avoids ", text(job.avoided_nodes.join(", ")), "."),
    ),
  job.notices.map((words) => notice({ tone: "busy", title: "Note" }, h("p", text(words)))),
];

function failure({ id, failure: { cause, attempt, node, input, stderr } }) {
  return notice(
    { tone: "bad", title: "The job failed" },
    h("p", text(cause)),
    facts([
      ["Attempt", attempt && link(toAttempt(id, attempt, "log"), shortName(attempt))],
      ["Node", node && text(node)],
      ["Input", input && text(input)],
    ]),
    stderr && listing("The end of its log", stderr),
  );
}

function skipped(job) {
  const title = `${plural(job.maps_skipped + job.reduces_skipped, "task")} skipped, so the output is partial`;
  const lines = job.skipped
    .slice(0, MOST_LISTED)
    .map((it) => h("p", text(it.input || it.attempt), ": ", text(it.cause)));
  return notice(
    { tone: "warn", title },
    lines,
    h("p.muted", "The file _SKIPPED in the output lists them all."),
  );
}

function skew(job) {
  const worst = job.skew.toSorted((a, b) => b.input_bytes - a.input_bytes).slice(0, MOST_LISTED);
  const line = ({ task, input_bytes, typical_bytes, heaviest_keys: [heaviest] }) =>
    h(
      "p",
      h("code", shortName(task)),
      ` has ${bytes(input_bytes)} of input, where the median is about ${bytes(typical_bytes)}.`,
      heaviest && [
        " Its heaviest key is ",
        h("code", text(heaviest.key)),
        `, with ${count(heaviest.records)} records.`,
      ],
    );
  const advice =
    "More nodes would not help: spread the heavy keys, add a combiner, or split the large input.";
  return notice(
    { tone: "skewed", title: `Skew in ${plural(job.skew.length, "task")}` },
    worst.map(line),
    h("p.muted", advice),
  );
}

function stragglers(job, all) {
  if (!all.length) return null;
  const worst = all.reduce((a, b) => (b.work_ms > a.work_ms ? b : a));
  const isOneNode = all.length > 1 && all.every((it) => it.node === worst.node);
  return notice(
    { tone: "warn", title: plural(all.length, "straggler") },
    h(
      "p",
      link(
        toAttempt(job.id, worst.attempt, isRunning(worst) ? "stack" : "log"),
        shortName(worst.attempt),
      ),
      " on ",
      text(worst.node),
      ` ${isRunning(worst) ? "has run for" : "took"} ${duration(worst.work_ms)}, ${worst.times.toFixed(1)} times the median.`,
      isOneNode && " They are all on that node, so look at its disks and its load.",
    ),
  );
}
