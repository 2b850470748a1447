// Uploads files one after another, and shows how they go. They outlast a change of page.

import { Refusal, UNREACHABLE, apiUrl, request } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { bytes, count } from "../lib/format.js";
import { childOf } from "../lib/links.js";
import { button, meter, text } from "./widgets.js";

/** The tray is drawn anew at each step of each upload, so it must not grow with their number. */
const MOST_SHOWN = 50;

const tray = document.getElementById("uploads");
let uploads = [];
let queue = Promise.resolve();

const isOpen = (upload) => upload.state === "waiting" || upload.state === "sending";

addEventListener("beforeunload", (event) => uploads.some(isOpen) && event.preventDefault());

/** Each one that succeeds is announced by an "uploaded" event. */
export function upload(files, directory) {
  for (const file of files) {
    uploads.push({ key: Math.random(), file, path: childOf(directory, file.name) });
    enqueue(uploads.at(-1), false);
  }
  draw();
}

function enqueue(upload, overwrite) {
  Object.assign(upload, { state: "waiting", sent: 0, error: null });
  queue = queue.then(async () => {
    try {
      await checkReadable(upload.file);
      const parameters = { path: upload.path, overwrite };
      await request("content", { ...parameters, check: true }, { method: "PUT" });
      if (!uploads.includes(upload)) return;
      await send(upload, apiUrl("content", parameters));
      upload.state = "done";
      dispatchEvent(new Event("uploaded"));
    } catch (error) {
      Object.assign(upload, { state: "failed", error });
    }
    draw();
  });
}

function retry(upload, overwrite) {
  enqueue(upload, overwrite);
  draw();
}

/** A directory that is dropped arrives as a file that cannot be read. */
const checkReadable = (file) =>
  file
    .slice(0, 1)
    .arrayBuffer()
    .catch(() => {
      throw new Error("The browser cannot read it. For a directory, use `dfs -put`.");
    });

/** `fetch` does not tell how much has been sent. */
const send = (upload, url) =>
  new Promise((resolve, reject) => {
    const exchange = new XMLHttpRequest();
    Object.assign(upload, { state: "sending", exchange });
    exchange.open("PUT", url);
    exchange.responseType = "json";
    exchange.upload.onprogress = ({ loaded }) => {
      upload.sent = loaded;
      draw();
    };
    exchange.onloadend = () => {
      const { status, response } = exchange;
      if (status === 201) resolve();
      else reject(new Refusal(status, status ? response : { error: UNREACHABLE }));
    };
    exchange.send(upload.file);
  });

function remove(isUnwanted) {
  uploads.filter(isUnwanted).forEach((upload) => upload.exchange?.abort());
  uploads = uploads.filter((upload) => !isUnwanted(upload));
  draw();
}

function draw() {
  const clear = button("Clear", !uploads.every(isOpen) && (() => remove((it) => !isOpen(it))));
  const isLong = uploads.length > MOST_SHOWN;
  const shown = isLong ? uploads.filter((it) => it.state !== "done") : uploads;
  const stored = `${count(uploads.length - shown.length)} of ${count(uploads.length)} stored`;
  patch(
    tray,
    uploads.length > 0 && [
      h("div.row", h("h2", "Uploads"), h("div.push", clear)),
      isLong && h("p.muted", stored),
      shown.slice(0, MOST_SHOWN).map(entry),
    ],
  );
}

function entry(upload) {
  const { key, file, state, sent, error } = upload;
  const isInTheWay = error?.exception === "FileAlreadyExistsException";
  const progress = {
    waiting: "Waiting",
    sending: `${bytes(sent)} of ${bytes(file.size)}`,
    done: "Stored",
  };
  return h(
    "div.stack",
    { key },
    h(
      "div.row",
      text(file.name),
      h("span.muted.push", progress[state]),
      isOpen(upload) && button("Cancel", () => remove((it) => it === upload)),
      error && button(isInTheWay ? "Replace" : "Try again", () => retry(upload, isInTheWay)),
    ),
    error
      ? h("p.toned.bad", { role: "alert" }, text(error.message))
      : meter(
          `Upload of ${file.name}`,
          state === "done" ? [1, "good"] : [sent / file.size, "busy"],
        ),
  );
}
