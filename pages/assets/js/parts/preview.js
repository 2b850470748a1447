// The start or the end of a file as text, as an image, or in hexadecimal.

import { apiUrl } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { card, choices, empty, listing, text } from "./widgets.js";

const TEXT_BYTES = 64 << 10;
const HEX_BYTES = 512;
const IMAGE_BYTES = 32 << 20;
/** Past this share of undecodable characters, it is not text. */
const MOST_UNDECODABLE = 0.1;

export class Preview {
  end = "start";
  /** Whether `data` is the file's start. It follows `end` once an answer has come. */
  isStart = true;
  isBrokenImage = false;

  constructor(screen) {
    this.screen = screen;
  }

  isImage(file) {
    return file.is_image && file.length <= IMAGE_BYTES && !this.isBrokenImage;
  }

  /** A file that cannot be read still has a page, with its blocks. */
  async load(file) {
    if (file.length === 0 || this.isImage(file)) return;
    const { end } = this;
    let [data, error] = [null, null];
    const Range = end === "start" ? `bytes=0-${TEXT_BYTES - 1}` : `bytes=-${TEXT_BYTES}`;
    try {
      const response = await this.screen.fetch(
        "content",
        { path: file.path },
        { headers: { Range } },
      );
      data = new Uint8Array(await response.arrayBuffer());
    } catch (failure) {
      error = failure;
    }
    // The other end was chosen meanwhile, and its answer may have come first.
    if (end !== this.end) return;
    Object.assign(this, { data, error, isStart: end === "start" });
    this.screen.redraw();
  }

  render(file) {
    const change = (changes) => Object.assign(this, changes).load(file);
    const plain = (...body) => card("Preview", null, body);
    if (file.length === 0) return plain(empty("This file is empty"));
    if (this.isImage(file)) {
      const src = apiUrl("content", { path: file.path });
      return plain(
        h(
          "div.inset",
          h("img.picture", { src, alt: file.name, onerror: () => change({ isBrokenImage: true }) }),
        ),
      );
    }
    if (this.error) return plain(empty("This file cannot be read", text(this.error.message)));
    if (!this.data) return plain(empty("Loading…"));

    const words = decode(this.data);
    const hex = this.isStart ? this.data.subarray(0, HEX_BYTES) : this.data.subarray(-HEX_BYTES);
    const shown = words === null ? hex.length : this.data.length;
    const isPart = shown < file.length;
    const controls = [
      words === null &&
        h(
          "span.muted",
          "Not text; ",
          h("code", "dfs -text"),
          " reads compressed files and SequenceFiles.",
        ),
      isPart && h("span.muted", `${bytes(shown)} of ${bytes(file.length)}`),
      isPart &&
        choices(
          "Which part",
          [
            ["start", "Start"],
            ["end", "End"],
          ],
          this.end,
          (end) => change({ end }),
        ),
    ];
    const content = words ?? hexDump(hex, this.isStart ? 0 : file.length - shown);
    return card("Preview", controls, h("div.inset", listing("Contents", content)));
  }
}

/** `null` unless it is text. A character that the range cuts short is left out. */
function decode(data) {
  const encoding =
    { "255,254": "utf-16le", "254,255": "utf-16be" }[data.subarray(0, 2).join()] ?? "utf-8";
  const words = new TextDecoder(encoding).decode(data, { stream: true });
  const undecodable = words.split("\ufffd").length - 1;
  return words.includes("\0") || undecodable > words.length * MOST_UNDECODABLE ? null : words;
}

function hexDump(data, offset) {
  const hex = (number, digits) => number.toString(16).padStart(digits, "0");
  const line = (_, row) => {
    const own = [...data.subarray(16 * row, 16 * row + 16)];
    const letters = String.fromCharCode(...own).replace(/[^ -~]/g, ".");
    return `${hex(offset + 16 * row, 8)}  ${own
      .map((byte) => hex(byte, 2))
      .join(" ")
      .padEnd(47)}  ${letters}`;
  };
  return Array.from({ length: Math.ceil(data.length / 16) }, line).join("\n");
}
