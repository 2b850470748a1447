// One job: how far it is, what holds it up, its attempts and its counters.

import { call } from "../lib/api.js";
import { AttemptPages, judge, quantile, workTimes } from "../lib/attempts.js";
import { h } from "../lib/dom.js";
import { bytes, count, duration, moment, percent, plural } from "../lib/format.js";
import { toFile, toFlow } from "../lib/links.js";
import { AttemptTable } from "../parts/attempt-table.js";
import { ask } from "../parts/dialog.js";
import { jobNotices } from "../parts/job-notices.js";
import { Timeline } from "../parts/timeline.js";
import { card, facts, link, meter, notice, stat, table, text, toneOf } from "../parts/widgets.js";
import { elapsed, isActive, jobState } from "./jobs.js";

const PERIOD_MS = 1000;

export default function job({ names: [id] }, screen) {
  const [pages, timeline, attemptTable] = [
    new AttemptPages(screen, id),
    new Timeline(screen),
    new AttemptTable(screen),
  ];
  let report, attempts;

  const kill = () =>
    ask({
      title: "Kill this job?",
      text: `${report.name} will stop, and publish no output.`,
      verb: "Kill",
      tone: "bad",
      action: () => call("kill", { job: id }, { method: "POST" }).then(screen.reload),
    });

  const cut = () =>
    notice(
      { tone: "busy", title: `Only the latest ${count(attempts.length)} attempts are shown` },
      h("code", `dfs job status ${report.id} --attempts`),
    );

  return {
    title: id,
    period: () => isActive(report) && PERIOD_MS,
    async load() {
      // In this order, the attempts of a job that has ended are final.
      const fresh = await screen.get("job", { job: id });
      [attempts, report] = [judge(await pages.refresh(), fresh), fresh];
    },
    render: () => [
      h(
        "div.row",
        h("h1", link("#/jobs", "Jobs"), h("span.muted", " / "), text(report.name)),
        h("span.row", { role: "status" }, jobState(report)),
        isActive(report) && h("button.solid.bad.push", { onclick: kill }, "Kill job"),
      ),
      summary(report),
      stats(report, attempts),
      jobNotices(report, attempts),
      pages.isCut && cut(),
      timeline.render(report, attempts),
      attemptTable.render(report, attempts),
      counters(report.counters ?? {}),
    ],
  };
}

const summary = (job) =>
  facts([
    ["Id", h("code", job.id)],
    ["Owner", text(job.owner)],
    ["Queue", text(job.queue)],
    ["Submitted", moment(job.submitted_ms)],
    job.flow
      ? ["Flow", link(toFlow(job.flow), job.flow)]
      : [
          "Output",
          job.state === "succeeded" ? link(toFile(job.output), job.output) : text(job.output),
        ],
  ]);

function stats(job, attempts) {
  function phase(label, name, done, all) {
    const times = workTimes(attempts, name);
    const spread =
      times.length > 0 &&
      `median ${duration(quantile(times, 0.5))}, longest ${duration(times.at(-1))}`;
    return stat(label, `${count(done)} of ${count(all)}`, spread, meter(label, [done / all, name]));
  }
  const mishaps = Object.entries({
    failed: job.failed_attempts,
    lost: job.lost_attempts,
    preempted: job.preempted_attempts,
    backup: job.speculative_attempts,
  });
  const note = mishaps
    .filter(([, number]) => number)
    .map(([kind, number]) => `${count(number)} ${kind}`);
  return h(
    "div.stats",
    stat(
      "Progress",
      percent(job.progress),
      `${isActive(job) ? "after" : "ended after"} ${elapsed(job)}`,
      meter("Progress", [job.progress, toneOf(job.state)]),
    ),
    phase("Maps", "map", job.maps_done, job.maps),
    phase("Reduces", "reduce", job.reduces_done, job.reduces),
    stat(
      "Attempts",
      count(attempts.length),
      [...note, plural(job.data_local_maps, "block-local map")].join(", "),
    ),
  );
}

function counters(values) {
  function gloss([name, value]) {
    if (/^[A-Z_]*BYTES/.test(name) && value >= 1024) return bytes(value);
    return name === "CPU_MILLISECONDS" && duration(value);
  }
  const columns = [
    ["Counter", ([name]) => text(name), "long"],
    [h("span.unseen", "Rounded"), (it) => h("span.muted", gloss(it)), "number"],
    ["Value", ([, value]) => count(value), "number"],
  ];
  const rows = Object.entries(values);
  const halves = [rows.splice(0, Math.ceil(rows.length / 2)), rows].filter((half) => half.length);
  return card(
    "Counters",
    h("span.muted", "From attempts that have succeeded"),
    h(
      "div.columns",
      halves.map((half) => table(columns, half, ([name]) => name)),
    ),
  );
}
