// The flows that have jobs in the history. Any other is opened by its output.

import { h } from "../lib/dom.js";
import { count, moment } from "../lib/format.js";
import { toFile, toFlow } from "../lib/links.js";
import {
  badge,
  card,
  empty,
  gauge,
  link,
  searchForm,
  table,
  text,
  toneOf,
} from "../parts/widgets.js";

const PERIOD_MS = 4000;

// A flow whose journal is large or unreadable has no state here.
const COLUMNS = [
  ["Flow", (it) => h("strong", link(toFlow(it.output), it.name)), "long"],
  ["State", (it) => it.state && badge(it.state)],
  [
    "Jobs done",
    (it) =>
      it.state &&
      gauge(
        `Jobs of ${it.name}`,
        it.jobs_done / it.jobs,
        toneOf(it.state),
        `${count(it.jobs_done)} / ${count(it.jobs)}`,
      ),
  ],
  ["Output", (it) => link(toFile(it.output), it.output), "long"],
  ["Owner", (it) => text(it.owner)],
  ["Started", (it) => it.started_ms && moment(it.started_ms), "number"],
];

export default function flows(_, screen) {
  let all;
  const open = (output) => (location.hash = toFlow(output.replace(/^\/*/, "/")));
  return {
    title: "Flows",
    period: () => PERIOD_MS,
    async load() {
      all = await screen.get("flows");
    },
    render: () => [
      h("h1", "Flows"),
      card(
        "Recent",
        searchForm("Open a flow by its /output", open),
        all.length
          ? table(COLUMNS, all, (it) => it.output)
          : empty("No flow has run lately", "Start one with ", h("code", "dfs flow run FILE"), "."),
      ),
    ],
  };
}
