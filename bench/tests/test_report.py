"""The arithmetic of ratios and targets, the stored runs, and the page."""

import pytest
from dfsbench import report, results
from dfsbench.meter import Cost
from dfsbench.processes import BenchError
from dfsbench.results import Run, Series
from dfsbench.suite import BEST, SAME, Row, Suite, compare

ROW = Row("Write", "write", {SAME: 2, BEST: 1})
SYSTEMS = ("dfs", "hdfs-secure", "hdfs", "seaweedfs")
SUITE = Suite("large", "", 1, dict.fromkeys(SYSTEMS, (print, 1)), [ROW])


def run_of(unit, *samples_by_system):
    run = Run("2027-01-01", "a machine", "dfs 1", seed=7)
    for system, samples in zip(SYSTEMS, samples_by_system, strict=False):
        run.finished.append(system)
        for value in samples:
            run.add(system, "write", unit, value, Cost(seconds=2, cpu_seconds=3, peak_mib=40))
    return run


@pytest.mark.parametrize(
    ("unit", "ratio", "peer"), [("MiB/s", 0.5, "seaweedfs"), ("s", 0.5, "hdfs")]
)
def test_the_best_peer_has_the_highest_rate_or_the_shortest_time(unit, ratio, peer):
    best = compare(SUITE, ROW, run_of(unit, [1, 100, 900], [50], [50], [200]), BEST)
    assert (best.ratio, best.peer, best.verdict) == (ratio, peer, "missed")


def test_a_target_is_not_met_while_a_peer_lacks_its_figure():
    run = run_of("MiB/s", [100], [50], [50])
    assert [compare(SUITE, ROW, run, rival).verdict for rival in (SAME, BEST)] == ["met", "open"]


def test_a_ratio_just_short_of_its_target_is_not_rounded_up_to_it():
    table = report.figures_table(SUITE, run_of("MiB/s", [199.9], [100]))
    assert "| 1.99 | 2: **missed** |" in table


def test_the_cpu_time_of_a_rate_is_for_one_call():
    series = Series("ops/s")
    series.add(1000, Cost(seconds=2, cpu_seconds=3, peak_mib=40))
    assert report.cost(series) == "1,500 µs a call, 40 MiB"


def test_the_tables_show_the_spread_and_where_a_peer_wins():
    run = run_of("MiB/s", [90, 100, 1200], [40], [125], [80])
    assert "| 100 MiB/s (90.0–1,200) | 40.0 MiB/s (once) |" in report.suite_section(SUITE, run)
    assert report.targets_section([(SUITE, run)]).endswith(
        "| Write | 100 MiB/s | 2.50 | 2: met | **0.800** | 1: **missed** |\n\n"
        "1 of 2 targets are met."
    )


def test_a_rerun_replaces_the_published_run_only_once_it_is_as_full(tmp_path):
    path, full = tmp_path / "large.json", run_of("s", [1], [2], [3], [4])
    partial, again = run_of("s", [5]), run_of("s", [5], [6], [7], [8])
    results.save(path, full, partial)
    assert results.load(path) == [full, partial]
    assert results.fullest(results.load(path)) == full
    results.save(path, full, again)
    assert results.load(path) == [again]


@pytest.mark.parametrize("text", ["", "[]", '{"version": 2, "runs": []}'])
def test_a_damaged_file_of_results_is_named(tmp_path, text):
    (tmp_path / "large.json").write_text(text)
    with pytest.raises(BenchError, match="large.json"):
        results.load(tmp_path / "large.json")


def test_only_what_is_between_the_markers_changes():
    page = "a\n<!-- bench:x -->\nold\n<!-- /bench -->\nb\n<!-- bench:y --><!-- /bench -->\n"
    filled = report.fill(page, {"x": r"new \1"})
    assert filled == page.replace("\nold\n", "\n\nnew \\1\n\n")
    assert report.fill(filled, {"x": r"new \1"}) == filled
