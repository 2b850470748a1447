// Runs one view: loads it, draws it, keeps it fresh, and shows its failures.
//
// A view is a function of a route and a `screen`, which returns
//   title     for the window
//   load()    fetches its data
//   render()  gives its nodes, once `load` has succeeded
//   period()  optional: the milliseconds until the next `load`, or 0 for never
//   heading() optional: what to show above a failure

import { notice } from "../parts/widgets.js";
import { call, request } from "./api.js";
import { h, patch } from "./dom.js";

const RETRY_MS = 3000;
const LONGEST_REST_MS = 10_000;
const TITLES = { 400: "That cannot be shown", 403: "Permission denied", 404: "Not found" };

const main = document.getElementById("screen");
let current = new AbortController();

export function show(createView, route) {
  current.abort();
  current = new AbortController();
  const { signal } = current;
  let [hasData, failure, timer, loading] = [false, null, 0, Promise.resolve()];
  const view = createView(route, {
    redraw,
    reload,
    signal,
    get: (name, parameters) => call(name, parameters, { signal }),
    fetch: (name, parameters, options) => request(name, parameters, { ...options, signal }),
  });

  function redraw() {
    if (signal.aborted) return;
    if (hasData) patch(main, [failure && staleness(failure), view.render()]);
    else if (failure)
      patch(main, [view.heading?.() ?? h("h1", view.title), refusal(failure, reload)]);
    else patch(main, placeholder());
  }

  /** Loads run one after another, so that an old answer never replaces a newer. */
  function reload() {
    loading = loading.then(load, load);
    return loading;
  }

  async function load() {
    clearTimeout(timer);
    if (signal.aborted) return;
    const began = performance.now();
    try {
      await view.load();
      [hasData, failure] = [true, null];
    } catch (error) {
      failure = error;
      hasData &&= !TITLES[error.status];
    }
    redraw();
    const period = failure ? !TITLES[failure.status] && RETRY_MS : view.period?.();
    // A slow cluster is asked less often.
    const rest = Math.min(performance.now() - began, LONGEST_REST_MS);
    if (period) timer = setTimeout(reloadOnceSeen, Math.max(period, rest));
  }

  function reloadOnceSeen() {
    if (!document.hidden) reload();
    else document.addEventListener("visibilitychange", reload, { once: true, signal });
  }

  document.title = `${view.title} · dfs`;
  main.replaceChildren();
  redraw();
  return reload();
}

const placeholder = () =>
  h(
    "div.loading",
    { role: "status", key: "loading" },
    "Loading…",
    h("p", "The cluster is slow to answer. The overview may say why."),
  );

const refusal = (error, retry) =>
  notice(
    { tone: "bad", title: TITLES[error.status] ?? "The cluster cannot answer", role: "alert" },
    h("p", h("bdi", error.message)),
    h("div", h("button", { onclick: retry }, "Try again")),
  );

const staleness = (error) =>
  notice(
    { tone: "bad", title: "The cluster cannot answer, so this page is out of date", role: "alert" },
    h("p", h("bdi", error.message)),
  );
