// The jobs that the user may see: those that have not ended, and then the rest, newest first.

import { h } from "../lib/dom.js";
import { count, duration, moment, plural } from "../lib/format.js";
import { toJob } from "../lib/links.js";
import {
  Pager,
  badge,
  card,
  choices,
  empty,
  gauge,
  link,
  search,
  text,
  toneOf,
} from "../parts/widgets.js";

const PERIOD_MS = 2000;
const PAGE = 25;

export const isActive = (job) => job.state === "queued" || job.state === "running";
export const elapsed = (job) => duration((job.finished_ms ?? job.now_ms) - job.submitted_ms);
export const jobState = (job) => [
  badge(job.state),
  job.maps_skipped + job.reduces_skipped > 0 && badge("partial"),
];

const FILTERS = { All: () => true, Active: isActive, Failed: (job) => job.state === "failed" };
const COLUMNS = [
  ["Job", (it) => [h("strong", link(toJob(it.id), it.name || it.id)), h("small", it.id)], "long"],
  [
    "State",
    (it) => [
      jobState(it),
      it.failed_attempts > 0 && h("small", plural(it.failed_attempts, "failed attempt")),
    ],
    "tight",
  ],
  ["Progress", (it) => gauge(`Progress of ${it.id}`, it.progress, toneOf(it.state))],
  ["Maps", (it) => `${count(it.maps_done)} / ${count(it.maps)}`, "number"],
  ["Reduces", (it) => `${count(it.reduces_done)} / ${count(it.reduces)}`, "number"],
  ["Owner", (it) => text(it.owner)],
  ["Submitted", (it) => moment(it.submitted_ms), "number"],
  ["Time", elapsed, "number"],
];

export default function jobs(_, screen) {
  const [pager, chosen] = [new Pager(screen, PAGE), { filter: "All", words: "" }];
  let all;

  function change(changes) {
    Object.assign(chosen, changes);
    pager.restart();
  }

  function body() {
    if (!all.length)
      return empty("No jobs yet", "Try ", h("code", "dfs job example wordcount IN OUT"), ".");
    const mentions = (job) =>
      [job.id, job.name, job.owner].some((it) => it.toLowerCase().includes(chosen.words));
    const rows = all
      .filter(FILTERS[chosen.filter])
      .filter(mentions)
      .sort((a, b) => isActive(b) - isActive(a));
    return rows.length ? pager.table(COLUMNS, rows, (job) => job.id) : empty("No job matches");
  }

  function controls() {
    const options = Object.entries(FILTERS).map(([name, test]) => [
      name,
      `${name} ${count(all.filter(test).length)}`,
    ]);
    return [
      search("Filter by name, id or owner", {
        oninput: (event) => change({ words: event.target.value.toLowerCase() }),
      }),
      choices("Which jobs", options, chosen.filter, (filter) => change({ filter })),
    ];
  }

  return {
    title: "Jobs",
    period: () => PERIOD_MS,
    async load() {
      all = await screen.get("jobs");
    },
    render: () => [h("h1", "Jobs"), card("Active and recent", controls(), body())],
  };
}
