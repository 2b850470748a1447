// Datanodes, namenodes and gateways.

import { h } from "../lib/dom.js";
import { bytes, count, rate } from "../lib/format.js";
import { Pager, badge, card, empty, meter, search, table, text } from "../parts/widgets.js";

const PERIOD_MS = 2500;
const PAGE = 50;

const isSilent = (node) => !node.live && node.state !== "decommissioned";
const isInTrouble = (node) => isSilent(node) || node.failed_directories.length > 0;

const state = (node) => [
  isSilent(node) && badge("silent"),
  (node.live || node.state !== "in service") && badge(node.state),
  node.failed_directories.length > 0 && badge("failed disk", "bad"),
];

function space({ name, capacity, used, remaining }) {
  const parts = [
    [used / capacity, "busy"],
    [(capacity - used - remaining) / capacity, "idle"],
  ];
  return (
    capacity > 0 && [
      meter(`Space used on ${name}`, ...parts),
      h("small", `${bytes(remaining)} free of ${bytes(capacity)}`),
    ]
  );
}

const DATANODES = [
  ["Id", (it) => it.id],
  [
    "Name",
    (it) => [
      h("strong", text(it.name)),
      h("small", text(it.address)),
      it.failed_directories.map((cause) => h("small", text(cause))),
    ],
  ],
  ["Rack", (it) => text(it.rack)],
  ["State", state, "tight"],
  ["Version", (it) => text(it.version)],
  ["Space", space],
  ["Stored", (it) => bytes(it.used), "number"],
  ["Replicas", (it) => count(it.replicas), "number"],
  ["Reading", (it) => (it.rates ? rate(it.rates.read) : "–"), "number"],
  ["Writing", (it) => (it.rates ? rate(it.rates.written) : "–"), "number"],
];
const NAMENODES = [
  ["Id", (it) => it.id],
  ["Address", (it) => text(it.address)],
  ["State", (it) => badge(it.state)],
  ["Version", (it) => text(it.version)],
];
const GATEWAYS = [
  ["URL", (it) => text(it.url)],
  ["In datanode", (it) => it.datanode || "–"],
  ["Believes", (it) => (it.trusts_user_name ? badge("any name", "warn") : "tokens only")],
];

export default function nodes(_, screen) {
  const pager = new Pager(screen, PAGE);
  let [cluster, words] = [null, ""];

  function oninput(event) {
    words = event.target.value;
    pager.restart();
  }

  function datanodes() {
    const rows = cluster.datanodes.filter((it) =>
      [it.name, it.address, it.rack].some((field) => field.includes(words)),
    );
    rows.sort(
      (a, b) =>
        isInTrouble(b) - isInTrouble(a) || a.name.localeCompare(b.name, "en", { numeric: true }),
    );
    if (rows.length) return pager.table(DATANODES, rows, (it) => it.id);
    return words
      ? empty("No datanode matches")
      : empty("No datanode has joined", "Start one with ", h("code", "dfs datanode"), ".");
  }

  return {
    title: "Nodes",
    period: () => PERIOD_MS,
    async load() {
      cluster = await screen.get("cluster");
    },
    render: () => [
      h("h1", "Nodes"),
      card("Datanodes", search("Filter by name, address or rack", { oninput }), datanodes()),
      h(
        "div.columns",
        card(
          "Namenodes",
          null,
          table(NAMENODES, cluster.namenodes, (it) => it.id),
        ),
        card(
          "Gateways",
          null,
          table(GATEWAYS, cluster.gateways, (it) => it.url),
        ),
      ),
    ],
  };
}
