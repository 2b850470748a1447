// One attempt, with its log as it grows, or its stack.

import { AttemptPages, isRunning, judge, shortName } from "../lib/attempts.js";
import { Refusal } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clock, duration, moment } from "../lib/format.js";
import { toAttempt, toJob } from "../lib/links.js";
import { outcome } from "../parts/attempt-table.js";
import { button, card, empty, facts, link, listing, notice, text } from "../parts/widgets.js";

const PERIOD_MS = 1000;
/** More than a stored log can have. A follower keeps only this much of the end. */
const LOG_CHARACTERS = 4 << 20;

export default function attempt({ names: [id, name, tab] }, screen) {
  const [pages, subject] = [new AttemptPages(screen, id), { job: id, attempt: name }];
  let [job, record, stack] = [];
  let log = { text: "", next: 0, is_complete: false };

  async function followLog() {
    const more = await screen.get("log", { ...subject, from: log.next });
    log = { ...more, text: (log.text + more.text).slice(-LOG_CHARACTERS) };
  }

  /** It signals the task, so it is done only when asked for. */
  async function takeStack() {
    stack = { isPending: true };
    screen.redraw();
    stack = await screen.get("stack", subject).catch((error) => ({ error }));
    stack.at_ms = Date.now();
    screen.redraw();
  }

  function stackCard() {
    const when =
      stack.text &&
      h("span.muted", stack.saved ? "Saved when it timed out" : `Taken at ${clock(stack.at_ms)}`);
    const controls = [
      when,
      isRunning(record) && button("Take again", !stack.isPending && takeStack),
      tabs(),
    ];
    if (stack.isPending) return card("Stack", controls, empty("Taking the stack…"));
    if (stack.error)
      return card("Stack", controls, empty("There is no stack", text(stack.error.message)));
    return card("Stack", controls, h("div.inset", listing("Stack trace", stack.text)));
  }

  function logCard() {
    const controls = [!log.is_complete && h("span.muted", "Following"), tabs()];
    if (!log.text)
      return card(
        "Log",
        controls,
        empty(
          log.is_complete
            ? "It printed nothing, or its log is no longer kept"
            : "It has printed nothing yet",
        ),
      );
    return card(
      "Log",
      controls,
      h("div.inset", listing("Log text", h("span", log.text), "pre.following")),
    );
  }

  const tabs = () =>
    h(
      "nav.choices",
      { "aria-label": "Log or stack" },
      [
        ["log", "Log"],
        ["stack", "Stack"],
      ].map(([it, label]) =>
        h(
          "a.button",
          { href: toAttempt(id, name, it), "aria-current": it === tab && "page" },
          label,
        ),
      ),
    );

  return {
    title: shortName(name),
    period: () => (isRunning(record) || (tab !== "stack" && !log.is_complete)) && PERIOD_MS,
    async load() {
      job = await screen.get("job", { job: id });
      const found = judge(await pages.refresh(), job).find((it) => it.attempt === name);
      const cause = pages.isCut
        ? "not among the latest attempts; try `dfs job logs`"
        : "no such attempt";
      if (!found) throw new Refusal(404, { error: `${name}: ${cause}` });
      record = found;
      if (tab !== "stack") await followLog();
      else if (!stack) takeStack();
    },
    render: () => [
      h(
        "div.row",
        h(
          "h1",
          link("#/jobs", "Jobs"),
          h("span.muted", " / "),
          link(toJob(id), job.name),
          h("span.muted", " / "),
          shortName(name),
        ),
        outcome(record),
      ),
      facts([
        ["Node", text(record.node)],
        ["Started", moment(record.started_ms)],
        ["Time", duration(record.work_ms)],
        ["Input", record.input && text(record.input)],
        ["Status", record.status && text(record.status)],
      ]),
      record.cause &&
        notice(
          { tone: record.outcome === "failed" ? "bad" : "idle", title: "Why it ended" },
          h("p", text(record.cause)),
        ),
      tab === "stack" ? stackCard() : logCard(),
    ],
  };
}
