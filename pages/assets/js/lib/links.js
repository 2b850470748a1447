// The addresses of the pages. They are all in the fragment, so the gateway serves one document.

const escaped = (path) => path.split("/").map(encodeURIComponent).join("/");
const query = (name, value) => (value ? `?${new URLSearchParams({ [name]: value })}` : "");

/** `from` is the name that a directory's listing starts at. */
export const toFile = (path, from) => `#/files${escaped(path)}${query("from", from)}`;
export const toJob = (job) => `#/jobs/${encodeURIComponent(job)}`;
/** `tab` is "log" or "stack". */
export const toAttempt = (job, attempt, tab) => `${toJob(job)}/${attempt}/${tab}`;
export const toFlow = (output) => `#/flow${escaped(output)}`;

export const childOf = (directory, name) => `${directory === "/" ? "" : directory}/${name}`;

/** The address in the browser: its section, the names after that, and its query. */
export function currentRoute() {
  const [path, search] = location.hash.slice(1).split("?");
  const [section = "", ...names] = path.split("/").filter(Boolean);
  try {
    const decoded = names.map(decodeURIComponent);
    return {
      section,
      names: decoded,
      path: `/${decoded.join("/")}`,
      query: new URLSearchParams(search),
    };
  } catch {
    return { section: null };
  }
}
