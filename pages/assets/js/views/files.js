// Whatever is at a path: a directory's entries, or a file's contents and blocks.

import { apiUrl } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, count, moment, permissions, plural } from "../lib/format.js";
import { toFile } from "../lib/links.js";
import { directoryActions, entries } from "../parts/directory.js";
import { Placement } from "../parts/placement.js";
import { Preview } from "../parts/preview.js";
import { badge, facts, link, text } from "../parts/widgets.js";

export default function files({ names, path, query }, screen) {
  const [preview, placement] = [new Preview(screen), new Placement(screen)];
  const from = query.get("from") ?? "";
  let status;
  addEventListener("uploaded", screen.reload, { signal: screen.signal });

  function heading(...more) {
    const trail = ["Files", ...names].map((name, depth) => [
      depth > 0 && h("span.muted", " / "),
      depth < names.length ? link(toFile(`/${names.slice(0, depth).join("/")}`), name) : text(name),
    ]);
    return h("div.row", h("h1", trail), more);
  }

  const common = () => [
    ["Owner", text(`${status.owner}:${status.group}`)],
    ["Mode", h("code", permissions(status))],
    ["Modified", moment(status.modified_ms)],
  ];

  const directory = () => [
    heading(h("div.row.push", directoryActions(status, screen))),
    facts([["Holds", plural(status.children, "entry", "entries")], ...common()]),
    entries(status, from),
  ];

  const file = () => [
    heading(
      status.has_writer && badge("being written", "busy"),
      h(
        "a.button.solid.busy.push",
        { href: apiUrl("content", { path }), download: "" },
        "Download",
      ),
    ),
    facts([
      ["Size", [bytes(status.length), status.length >= 1024 && ` (${count(status.length)} bytes)`]],
      ["Replication", status.replication],
      ["Block size", bytes(status.block_size)],
      ...common(),
    ]),
    preview.render(status),
    placement.render(),
  ];

  return {
    title: path,
    heading,
    async load() {
      status = await screen.get("files", { path, from });
      if (status.is_directory) return;
      await placement.load(status);
      // A missing block is slow to fail, and the rest of the page says why.
      preview.load(status);
    },
    render: () => (status.is_directory ? directory() : file()),
  };
}
