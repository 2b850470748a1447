// Fetches a job's attempts, and judges which of them hold it up.

/** In pages of a thousand. More would make a browser crawl. */
const MOST_PAGES = 100;
/** A straggler takes this many times the median of its phase, and at least this much longer. */
const STRAGGLER_TIMES = 2;
const STRAGGLER_EXCESS_MS = 1000;

export class AttemptPages {
  pages = [];
  isCut = false;

  constructor(screen, job) {
    Object.assign(this, { screen, job });
  }

  /** Fetches only pages that can have changed: the last, and any with a running attempt. */
  async refresh() {
    const last = Math.max(this.pages.length - 1, 0);
    const total = await this.fetch(last);
    const first = Math.max(total - MOST_PAGES, 0);
    this.pages.fill([], 0, first);
    this.isCut = first > 0;
    for (let page = first; page < total; page++) {
      if (page !== last && (this.pages[page]?.some(isRunning) ?? true)) await this.fetch(page);
    }
    return this.pages.flat();
  }

  /** Returns how many pages there are. */
  async fetch(page) {
    const { attempts, pages } = await this.screen.get("attempts", { job: this.job, page });
    this.pages[page] = attempts;
    return pages;
  }
}

export const isRunning = (attempt) => attempt.outcome === "running";

/** Such as m_000007_0. */
export const shortName = (name) => name.split("_").slice(3).join("_");

/** The value that `share` of the sorted numbers do not pass. */
export const quantile = (sorted, share) =>
  sorted[Math.max(0, Math.ceil(sorted.length * share) - 1)];

/** How long the successful attempts of a phase worked, in order. */
export const workTimes = (attempts, phase) =>
  attempts
    .filter((it) => it.phase === phase && it.outcome === "succeeded")
    .map((it) => it.work_ms)
    .sort((a, b) => a - b);

/**
 * Adds to each attempt its `until_ms`, its `work_ms`, how many `times` the median that is, and its
 * `kind`. A reducer can do nothing until the maps are done, so its work is timed from then.
 */
export function judge(records, job) {
  const attempts = records.map((record) => {
    const until_ms = Math.max(record.started_ms, record.ended_ms ?? job.finished_ms ?? job.now_ms);
    const waited_ms =
      record.phase === "reduce" ? Math.min(job.maps_done_ms ?? until_ms, until_ms) : 0;
    return { ...record, until_ms, work_ms: until_ms - Math.max(record.started_ms, waited_ms) };
  });
  const median = (phase) => quantile(workTimes(attempts, phase), 0.5);
  const medians = { map: median("map"), reduce: median("reduce") };
  const skewed = new Set(job.skew.map((skew) => skew.task));
  for (const attempt of attempts) {
    const { phase, outcome, work_ms } = attempt;
    attempt.times = work_ms / Math.max(medians[phase], 1);
    const isSlow =
      attempt.times >= STRAGGLER_TIMES && work_ms - medians[phase] >= STRAGGLER_EXCESS_MS;
    if (outcome === "failed") attempt.kind = "failed";
    else if (skewed.has(attempt.task)) attempt.kind = "skewed";
    else if (isSlow) attempt.kind = "straggler";
    else attempt.kind = outcome === "succeeded" || outcome === "running" ? phase : "stopped";
  }
  return attempts;
}
