// Which datanodes hold each block of a file: as a figure, and as a table.

import { h, svg } from "../lib/dom.js";
import { bytes, plural } from "../lib/format.js";
import { WIDTH, box, lane, plot } from "./plot.js";
import { Pager, badge, button, card, empty, legend, text } from "./widgets.js";

const PAGE = 10;
const WIDEST_BLOCK = 60;
/** A block's lists of holders, with the tone and the words for each. */
const REPLICAS = [
  ["live", "map", "good replica"],
  ["silent", "stopped", "no answer"],
  ["corrupt", "failed", "corrupt"],
];

export class Placement {
  /** Where each stretch of blocks that has been shown starts; the last is the current one. */
  offsets = [0];

  constructor(screen) {
    Object.assign(this, { screen, pager: new Pager(screen, PAGE) });
  }

  async load(file) {
    let offset = this.offsets.at(-1);
    this.answer = await this.screen.get("blocks", { path: file.path, offset });
    for (const block of this.answer.blocks)
      [block.offset, offset] = [offset, offset + block.length];
  }

  goTo(offsets) {
    [this.offsets, this.pager.first] = [offsets, 0];
    this.screen.reload();
  }

  render() {
    const { blocks, datanodes, next } = this.answer;
    if (!blocks.length) return card("Blocks", null, empty("It has no blocks"));
    const names = new Map(datanodes.map((node) => [node.id, node.name]));
    const holders = (block) =>
      REPLICAS.flatMap(([list, , words]) =>
        block[list].map((id) => (names.get(id) ?? id) + (list === "live" ? "" : ` (${words})`)),
      );
    const columns = [
      ["Block", (it) => h("code", it.id)],
      ["Offset", (it) => bytes(it.offset), "number"],
      ["Size", (it) => bytes(it.length), "number"],
      ["State", (it) => badge(it.state)],
      ["Replicas", (it) => text(holders(it).sort().join(", "))],
    ];
    const present = REPLICAS.filter(([list]) => blocks.some((block) => block[list].length));
    const controls = [
      legend(present.map(([, tone, words]) => [tone, words])),
      (next || this.offsets.length > 1) && [
        button(
          "Earlier blocks",
          this.offsets.length > 1 && (() => this.goTo(this.offsets.slice(0, -1))),
        ),
        button("Later blocks", next && (() => this.goTo([...this.offsets, next]))),
      ],
    ];
    const rows = datanodes.toSorted((a, b) =>
      (a.rack + a.name).localeCompare(b.rack + b.name, "en", { numeric: true }),
    );
    const figure = h(
      "div.inset",
      h(
        "div.lanes",
        rows.map((node) => row(node, blocks)),
      ),
    );
    return card(
      "Blocks",
      controls,
      figure,
      this.pager.table(columns, blocks, (it) => it.id),
    );
  }
}

function row(node, blocks) {
  const width = Math.min(WIDTH / blocks.length, WIDEST_BLOCK);
  const isHeld = (block) => REPLICAS.some(([list]) => block[list].includes(node.id));
  const cells = (test) =>
    blocks.map((block, at) => (test(block) ? box(at * width, 0, width * 0.92, 1) : "")).join("");
  function inspect(x) {
    const block = blocks[Math.floor(x / width)];
    return (
      block &&
      isHeld(block) && { text: `${block.id}\n${bytes(block.length)} at ${bytes(block.offset)}` }
    );
  }
  const held = plural(blocks.filter(isHeld).length, "block");
  const figure = plot(
    { label: `${node.name} holds ${held}`, height: 1, style: { height: "20px" }, inspect },
    svg("path.grid", { d: cells((block) => !isHeld(block)) }),
    REPLICAS.map(([list, tone]) =>
      svg(`path.${tone}`, { d: cells((block) => block[list].includes(node.id)) }),
    ),
  );
  return lane(
    node.id,
    [h("strong", text(node.name)), h("small", text(node.rack), ` · ${held}`)],
    figure,
  );
}
