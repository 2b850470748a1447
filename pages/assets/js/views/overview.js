// What is wrong and what to do about it; then space and throughput.

import { h } from "../lib/dom.js";
import { bytes, count, duration, plural, rate } from "../lib/format.js";
import { chart } from "../parts/chart.js";
import { card, choices, command, meter, notice, stat, text } from "../parts/widgets.js";

const PERIOD_MS = 2500;
const SPANS = [
  [300_000, "5 min"],
  [900_000, "15 min"],
  [3_600_000, "1 hour"],
];
const TONES = { critical: "bad", warning: "warn", note: "busy" };
/** A lost rack would otherwise push everything else off the page. */
const FIRST_FINDINGS = 5;

export default function overview(_, screen) {
  let [cluster, span_ms, mostFindings] = [null, SPANS[0][0], FIRST_FINDINGS];

  function findings() {
    const rest = cluster.findings.length - mostFindings;
    function showAll() {
      mostFindings = Infinity;
      screen.redraw();
    }
    return [
      cluster.findings.every((it) => it.severity === "note") && healthy(),
      cluster.findings.slice(0, mostFindings).map(finding),
      rest > 0 && h("button", { onclick: showAll }, `Show ${plural(rest, "more finding")}`),
    ];
  }

  function throughput(label, field, tone) {
    const {
      now_ms: to_ms,
      throughput: { samples, period_ms },
    } = cluster;
    const from_ms = to_ms - span_ms;
    const points = samples.filter((it) => it.at_ms >= from_ms).map((it) => [it.at_ms, it[field]]);
    const now = points.length ? rate(points.at(-1)[1]) : "no sample yet";
    return h(
      `div.${tone}`,
      h("div.row", h("h3.muted", label), h("span.toned", now)),
      chart({ label, tone, points, from_ms, to_ms, period_ms }),
    );
  }

  function chooseSpan(chosen) {
    span_ms = chosen;
    screen.redraw();
  }

  return {
    title: "Overview",
    period: () => PERIOD_MS,
    async load() {
      cluster = await screen.get("cluster");
    },
    render: () => [
      h("h1", "Overview"),
      findings(),
      !cluster.trouble && h("p.muted", "Only a superuser sees whether blocks are at risk."),
      stats(cluster),
      card(
        "Throughput",
        choices("Span", SPANS, span_ms, chooseSpan),
        h(
          "div.columns.inset",
          throughput("Read", "read", "busy"),
          throughput("Written, with replicas", "written", "good"),
        ),
      ),
    ],
  };
}

const healthy = () => notice({ tone: "good", label: "healthy", title: "Nothing needs attention" });

const finding = ({ severity, title, detail, fixes }) =>
  notice(
    { tone: TONES[severity], label: severity, title },
    h("p", text(detail)),
    fixes.map((fix) => command(fix.purpose, fix.command)),
  );

function stats({ capacity, used, remaining, datanodes, namenodes, trouble, backup_ms, now_ms }) {
  const serving = datanodes.filter((node) => node.state !== "decommissioned");
  const replicas = datanodes.reduce((sum, node) => sum + node.replicas, 0);
  const other = Math.max(0, capacity - used - remaining);
  const space = meter("Space used", [used / capacity, "busy"], [other / capacity, "idle"]);
  const racks = plural(new Set(serving.map((node) => node.rack)).size, "rack");
  const answering = namenodes.filter((node) => node.state !== "silent").length;
  const atRisk =
    trouble &&
    `${plural(trouble.missing_blocks + trouble.under_replicated_blocks, "block")} at risk`;
  return h(
    "div.stats",
    stat(
      "Free space",
      bytes(remaining),
      `of ${bytes(capacity)}; ${bytes(other)} holds other data`,
      space,
    ),
    stat("Stored", bytes(used), [`in ${plural(replicas, "replica")}`, atRisk && `; ${atRisk}`]),
    stat(
      "Live datanodes",
      `${count(serving.filter((node) => node.live).length)} of ${count(serving.length)}`,
      `in ${racks}`,
    ),
    stat(
      "Live namenodes",
      `${answering} of ${namenodes.length}`,
      backup_ms ? `backed up ${duration(now_ms - backup_ms)} ago` : "no scheduled backup yet",
    ),
  );
}
