"""Markdown tables, and their places in a page."""

import math
import re
import statistics
from collections.abc import Mapping, Sequence
from decimal import ROUND_DOWN, Context

from .results import Run, Series
from .suite import COLUMNS, RIVALS, Comparison, Row, Suite, compare

Published = Sequence[tuple[Suite, Run]]
UNITS = {"ops/s": "/s", "us": " µs", "": ""}


def number(value: float) -> str:
    """Three digits, or all before the point."""
    decimals = max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0
    return f"{value:,.{decimals}f}"


def rounded_down(ratio: float) -> str:
    """So that a ratio never shows a target that it missed."""
    return number(float(Context(prec=3, rounding=ROUND_DOWN).create_decimal(f"{ratio:.9g}")))


def amount(series: Series) -> str:
    return number(series.median) + UNITS.get(series.unit, f" {series.unit}")


def with_spread(series: Series) -> str:
    if len(series.samples) == 1:
        return f"{amount(series)} (once)"
    return f"{amount(series)} ({number(min(series.samples))}–{number(max(series.samples))})"


def cost(series: Series) -> str:
    if not series.cpu:
        return ""
    unit = "µs a call" if series.unit == "ops/s" else "s"
    return f"{number(statistics.median(series.cpu))} {unit}, {max(series.peak_mib):,.0f} MiB"


def ratio(comparison: Comparison | None) -> str:
    """In bold where the other side wins."""
    if not comparison:
        return ""
    text = rounded_down(comparison.ratio)
    return f"**{text}**" if comparison.ratio < 1 else text


def target(comparison: Comparison | None) -> str:
    if not comparison or comparison.target is None:
        return ""
    verdict = "**missed**" if comparison.verdict == "missed" else comparison.verdict
    return f"{comparison.target:.3g}: {verdict}"


def table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Leaves out the columns and the rows that have nothing in them."""
    kept = [column for column in range(len(heads)) if any(row[column] for row in rows)]
    rule = ["---", *["---:"] * len(heads)]
    lines = [heads, rule, *(row for row in rows if any(row[1:]))]
    return "\n".join(f"| {' | '.join(line[column] for column in kept)} |" for line in lines)


def _ratio_heads() -> list[str]:
    return [head for rival in RIVALS for head in (f"Against {rival.title}", "Target")]


def _ratios(suite: Suite, row: Row, run: Run) -> list[str]:
    comparisons = [compare(suite, row, run, rival) for rival in RIVALS]
    return [text for it in comparisons for text in (ratio(it), target(it))]


def figures_table(suite: Suite, run: Run) -> str:
    rows = []
    for row in suite.rows:
        cells = row.cells(run)
        figures = [with_spread(cells[system]) if system in cells else "" for system in COLUMNS]
        rows.append([row.work, *figures, *_ratios(suite, row, run)])
    return table(["Work", *COLUMNS.values(), *_ratio_heads()], rows)


def suite_section(suite: Suite, run: Run) -> str:
    costs = []
    for row in suite.rows:
        cells = row.cells(run)
        costs.append([row.work, *(cost(cells[it]) if it in cells else "" for it in COLUMNS)])
    failed = f" It failed on {', '.join(COLUMNS[it] for it in run.failed)}." if run.failed else ""
    origin = f"`bench/run {suite.name} --seed {run.seed}`, on {run.began[:10]}: {run.machine}."
    parts = [figures_table(suite, run), origin + failed]
    if any(any(row[1:]) for row in costs):
        summary = "<details><summary>CPU time and peak memory</summary>"
        parts += [summary, table(["Work", *COLUMNS.values()], costs), "</details>"]
    return "\n\n".join(parts)


def targets_section(published: Published) -> str:
    rows, verdicts = [], []
    for suite, run in published:
        for row in (row for row in suite.rows if row.targets):
            ours = row.cells(run).get("dfs")
            comparisons = [compare(suite, row, run, rival) for rival in row.targets]
            verdicts += [it.verdict if it else "open" for it in comparisons]
            rows.append([row.work, amount(ours) if ours else "", *_ratios(suite, row, run)])
    tally = f"{verdicts.count('met')} of {len(verdicts)} targets are met"
    if "open" in verdicts:
        tally += f", and {verdicts.count('open')} lack a figure"
    return f"{table(['Work', 'dfs', *_ratio_heads()], rows)}\n\n{tally}."


def sections(published: Published) -> dict[str, str]:
    """By the names of their markers."""
    found = {suite.name: suite_section(suite, run) for suite, run in published}
    if any(row.targets for suite, _ in published for row in suite.rows):
        return {"targets": targets_section(published), **found}
    return found


def fill(page: str, texts: Mapping[str, str]) -> str:
    """Replaces what is between `<!-- bench:NAME -->` and `<!-- /bench -->`, or appends it."""
    for name, text in texts.items():
        opening, closing = f"<!-- bench:{name} -->", "<!-- /bench -->"
        block = f"{opening}\n\n{text}\n\n{closing}"
        old = re.search(f"{re.escape(opening)}.*?{closing}", page, re.DOTALL)
        page = page[: old.start()] + block + page[old.end() :] if old else f"{page}\n{block}\n"
    return page
