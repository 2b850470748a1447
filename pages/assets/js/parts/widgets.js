// The small things that pages are made of.

import { h } from "../lib/dom.js";
import { count, percent } from "../lib/format.js";

const TONES = {
  good: ["succeeded", "up_to_date", "healthy", "in service", "leading", "following"],
  busy: ["running", "open", "joining", "unpublished", "in maintenance", "decommissioning"],
  warn: ["interrupted", "at_risk", "lost", "partial"],
  bad: ["failed", "missing", "silent"],
};

export const toneOf = (state) =>
  Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "idle";

export const badge = (state, tone = toneOf(state)) =>
  h(`span.badge.${tone}`, state.replaceAll("_", " "));

/** Text that a user chose. */
export const text = (words) => h("bdi", words);

export const link = (href, words) => h("a", { href }, text(words));

export const card = (title, controls, ...body) =>
  h(
    "section.card",
    { key: title, "aria-label": title },
    h("header.row", h("h2", text(title)), h("div.row.push", controls)),
    body,
  );

export const stat = (label, value, note, ...more) =>
  h(
    "div.stat",
    { role: "group", "aria-label": label },
    h("span.muted", label),
    h("strong", value),
    more,
    h("small", note),
  );

export const notice = ({ tone, title, role, label }, ...body) =>
  h(
    `section.notice.stack.${tone}`,
    { key: title, role },
    h("div.row", label && badge(label, tone), h("h3", text(title))),
    body,
  );

export const empty = (title, ...advice) => h("div.empty", h("strong", title), advice);

export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs
      .filter(([, value]) => value)
      .map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );

export const listing = (label, words, selector = "pre") =>
  h(selector, { tabindex: 0, "aria-label": label }, words);

export const legend = (items) =>
  h(
    "div.legend",
    items.map(([tone, label]) => h(`span.${tone}`, label)),
  );

/** `parts` are pairs of a share and a tone. The first is what it measures. */
export const meter = (label, ...parts) =>
  h(
    "span.meter",
    {
      role: "progressbar",
      "aria-label": label,
      "aria-valuenow": Math.floor(100 * parts[0][0] || 0),
    },
    parts.map(([share, tone]) => h(`span.${tone}`, { style: { width: `${100 * share || 0}%` } })),
  );

export const gauge = (label, share, tone, words = percent(share)) =>
  h("span.gauge", meter(label, [share, tone]), words);

/** The clipboard exists only on HTTPS and on loopback; a click selects the command anywhere. */
export function command(purpose, line) {
  async function copy({ currentTarget }) {
    await navigator.clipboard.writeText(line);
    currentTarget.firstChild.data = "Copied";
  }
  const button =
    navigator.clipboard &&
    h("button.small", { onclick: copy, "aria-label": `Copy ${line}` }, "Copy");
  return h("div.command", h("span.muted", purpose), h("code", line), button);
}

/** Buttons of which one is pressed. `options` are pairs of a value and a label. */
export const choices = (label, options, chosen, choose) =>
  h(
    "div.choices",
    { role: "group", "aria-label": label },
    options.map(([value, words]) =>
      h(
        "button",
        { key: value, "aria-pressed": `${value === chosen}`, onclick: () => choose(value) },
        words,
      ),
    ),
  );

/** With no `action` it is disabled, in a way that does not take the focus from it. */
export const button = (label, action) =>
  h("button.small", { key: label, onclick: action || null, "aria-disabled": `${!action}` }, label);

export const search = (label, properties) =>
  h("input.wide", { type: "search", "aria-label": label, placeholder: label, ...properties });

/** A search field that hands its value over on Enter. */
export function searchForm(label, submit, value) {
  function onsubmit(event) {
    event.preventDefault();
    submit(event.currentTarget.elements[0].value);
  }
  return h("form", { onsubmit }, search(label, { value }));
}

/** Each column is a heading, a function that gives a row's cell, and optionally a class. */
export function table(columns, rows, keyOf) {
  const cell = (tag, style, content) => h(style ? `${tag}.${style}` : tag, content);
  const line = (row) =>
    h(
      "tr",
      { key: keyOf(row) },
      columns.map(([, content, style]) => cell("td", style, content(row))),
    );
  const headings = h(
    "tr",
    columns.map(([heading, , style]) => cell("th", style, heading)),
  );
  return h("div.scroller", h("table", h("thead", headings), h("tbody", rows.map(line))));
}

/** Shows a long table a page at a time. */
export class Pager {
  first = 0;

  constructor(screen, size) {
    Object.assign(this, { screen, size });
  }

  /** Goes back to the start, for when the rows have been chosen anew. */
  restart() {
    this.goTo(0);
  }

  goTo(first) {
    this.first = first;
    this.screen.redraw();
  }

  table(columns, rows, keyOf) {
    if (this.first >= rows.length) this.first = 0;
    const { first, size } = this;
    const end = Math.min(first + size, rows.length);
    const footer = h(
      "footer.row",
      h("span.muted", `${count(first + 1)}–${count(end)} of ${count(rows.length)}`),
      h(
        "div.row.push",
        button("Previous", first > 0 && (() => this.goTo(first - size))),
        button("Next", end < rows.length && (() => this.goTo(end))),
      ),
    );
    return [table(columns, rows.slice(first, end), keyOf), rows.length > size && footer];
  }
}
