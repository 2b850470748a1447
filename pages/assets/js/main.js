// Finds out who is signed in, draws the masthead, and shows the view that the address names.

import { call } from "./lib/api.js";
import { h, patch } from "./lib/dom.js";
import { currentRoute } from "./lib/links.js";
import { show } from "./lib/screen.js";
import { restoreTheme, switchTheme } from "./lib/theme.js";
import { ask } from "./parts/dialog.js";
import { badge, empty } from "./parts/widgets.js";
import attempt from "./views/attempt.js";
import files from "./views/files.js";
import flow from "./views/flow.js";
import flows from "./views/flows.js";
import job from "./views/job.js";
import jobs from "./views/jobs.js";
import nodes from "./views/nodes.js";
import overview from "./views/overview.js";
import signIn from "./views/sign-in.js";

const SECTIONS = [
  ["", "Overview"],
  ["nodes", "Nodes"],
  ["files", "Files"],
  ["jobs", "Jobs"],
  ["flows", "Flows"],
];

const main = document.getElementById("screen");
let session = null;

function viewFor({ section, names }) {
  if (section === "jobs") return [jobs, job][names.length] ?? attempt;
  const views = new Map(Object.entries({ "": overview, nodes, files, flows, flow }));
  return views.get(section) ?? nowhere;
}

const nowhere = () => ({
  title: "Not found",
  load() {},
  render: () => empty("There is no such page", h("a", { href: "#/" }, "Go to the overview")),
});

async function navigate() {
  const route = currentRoute();
  document.getElementById("dialog").close();
  patch(document.getElementById("masthead"), masthead(route));
  await (session ? show(viewFor(route), route) : show(signIn, { enter }));
  main.querySelector("[autofocus]")?.focus();
}

function enter(known) {
  session = known;
  navigate();
}

/** Starting afresh leaves nothing of the last user's in memory. */
function signOut() {
  const action = () => call("session", {}, { method: "DELETE" }).then(() => location.replace("."));
  action().catch((error) =>
    ask({ title: "You are still signed in", text: error.message, verb: "Try again", action }),
  );
}

function masthead({ section }) {
  const here = section === "flow" ? "flows" : section;
  const link = ([name, label]) =>
    h("a", { href: `#/${name}`, "aria-current": name === here && "page" }, label);
  return [
    h("button.skip", { key: "skip", onclick: () => main.focus() }, "Skip to content"),
    h("span.brand", h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "dfs"),
    session && h("nav", { "aria-label": "Sections" }, SECTIONS.map(link)),
    h(
      "div.row.push",
      session && [h("bdi", session.user), session.superuser && badge("superuser", "idle")],
      h("button.small", { onclick: switchTheme }, "Light / dark"),
      session && h("button.small", { onclick: signOut }, "Sign out"),
    ),
  ];
}

addEventListener("hashchange", async () => {
  const pressed = document.activeElement.key;
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  await navigate();
  // A button that turns a page keeps the focus.
  if (pressed) [...main.querySelectorAll("button")].find((it) => it.key === pressed)?.focus();
});
addEventListener("session-ended", () => session && enter(null));
addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input")) return;
  event.preventDefault();
  search.focus();
});
restoreTheme();
navigate();
