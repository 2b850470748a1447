// One page of a directory's entries, and the ways of adding to it.

import { call } from "../lib/api.js";
import { h, svg } from "../lib/dom.js";
import { bytes, moment, permissions, plural } from "../lib/format.js";
import { childOf, toFile, toFlow } from "../lib/links.js";
import { ask } from "./dialog.js";
import { upload } from "./uploads.js";
import { button, card, empty, searchForm, table, text } from "./widgets.js";

/** A listing only goes forwards. This has, for the address of a page, that of the one before. */
const earlierPages = new Map();

const icon = ({ is_directory }) =>
  svg(
    `svg.icon.${is_directory ? "busy" : "idle"}`,
    { viewBox: "0 0 16 16", "aria-hidden": true },
    svg("path", {
      d: is_directory ? "M1.5 3h4.5l1.5 2h7v8h-13z" : "M3.5 1.5h6l3 3v10h-9zm6 0v3h3",
    }),
  );

const COLUMNS = [
  ["Name", (it) => h("a", { href: toFile(it.path) }, icon(it), text(it.name)), "long"],
  [
    "Size",
    (it) =>
      it.is_directory ? h("span.muted", plural(it.children, "entry", "entries")) : bytes(it.length),
    "number",
  ],
  ["Replicas", (it) => it.replication || "", "number"],
  ["Owner", (it) => text(`${it.owner}:${it.group}`)],
  ["Mode", (it) => h("code", permissions(it)), "tight"],
  ["Modified", (it) => moment(it.modified_ms), "number"],
];

export function entries({ path, entries, next }, from) {
  const [here, go] = [toFile(path, from), (address) => (location.hash = address)];
  function forward() {
    earlierPages.set(toFile(path, next), here);
    go(toFile(path, next));
  }
  const controls = [
    searchForm(
      "Jump to a name, or to a /path",
      (name) => go(name.startsWith("/") ? toFile(name) : toFile(path, name)),
      from,
    ),
    (from || next) && [
      button("First", from && (() => go(toFile(path)))),
      button("Previous", earlierPages.has(here) && (() => go(earlierPages.get(here)))),
      button("Next", next && forward),
    ],
  ];
  const nothing = from
    ? empty("No name comes after that")
    : empty("This directory is empty", "Drop files here to upload them.");
  const listing = card(
    "Entries",
    controls,
    entries.length ? table(COLUMNS, entries, (it) => it.name) : nothing,
  );
  function ondrop(event) {
    event.preventDefault();
    upload(event.dataTransfer.files, path);
  }
  return h("div", { key: "drop", ondragover: (event) => event.preventDefault(), ondrop }, listing);
}

export function directoryActions({ path, entries }, screen) {
  const make = (name) =>
    call("directory", { path: childOf(path, name) }, { method: "POST" }).then(screen.reload);
  function onchange({ target }) {
    upload(target.files, path);
    target.value = "";
  }
  return [
    entries.some((it) => it.name === "_flow") &&
      h("a.button", { href: toFlow(path) }, "Show the flow"),
    h(
      "button",
      {
        onclick: () => ask({ title: "New directory", field: "Name", verb: "Create", action: make }),
      },
      "New directory",
    ),
    h(
      "button.solid.busy",
      { onclick: (event) => event.currentTarget.nextSibling.click() },
      "Upload",
    ),
    h("input", { type: "file", multiple: true, hidden: true, onchange }),
  ];
}
