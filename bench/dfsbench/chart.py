"""The chart of every ratio that has a target."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from .report import Published, rounded_down
from .results import Series
from .suite import BEST, SAME, compare

COLOURS = {"met": "#2a7ab0", "missed": "#d9731a", "open": "#999999", "": "#999999"}
TICKS = (0.25, 0.5, 1, 2, 4, 8, 16, 32, 64)


def draw(published: Published, path: Path) -> None:
    rows = [(suite, row, run) for suite, run in published for row in suite.rows if row.targets]
    figure = Figure(figsize=(11, 1.5 + 0.25 * len(rows)), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for panel, rival in zip(panels, (SAME, BEST), strict=True):
        for place, (suite, row, run) in enumerate(rows):
            if not (comparison := compare(suite, row, run, rival)):
                continue
            ratio, ours = comparison.ratio, row.cells(run)["dfs"]
            panel.barh(place, ratio - 1, left=1, height=0.7, color=COLOURS[comparison.verdict])
            spread = [
                ratio * Series(ours.unit, [sample]).lead_over(ours) for sample in ours.samples
            ]
            panel.hlines(place, min(spread), max(spread), color="black", linewidth=0.8)
            if comparison.target:
                panel.plot(comparison.target, place, "|", color="black", markersize=13, mew=2)
            beside = panel.get_yaxis_transform()
            panel.text(1.01, place, rounded_down(ratio), transform=beside, va="center", fontsize=9)
        panel.set_xscale("log")
        panel.axvline(1, color="black", linewidth=0.8)
        panel.grid(axis="x", alpha=0.25)
        panel.set_title(f"Times as fast as {rival.title}", fontsize=11)
    low, high = panels[0].get_xlim()
    ticks = [tick for tick in TICKS if low <= tick <= high]
    panels[0].set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    panels[0].minorticks_off()
    panels[0].set_yticks(range(len(rows)), [row.work.replace("`", "") for _, row, _ in rows])
    panels[0].set_ylim(len(rows) - 0.4, -0.6)
    keys = [
        Line2D([], [], color=COLOURS["met"], linewidth=8, label="target met"),
        Line2D([], [], color=COLOURS["missed"], linewidth=8, label="target missed"),
        Line2D([], [], color="black", marker="|", markersize=13, mew=2, ls="", label="target"),
        Line2D([], [], color="black", linewidth=0.8, label="our slowest to fastest sample"),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    # The same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "dfs", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
