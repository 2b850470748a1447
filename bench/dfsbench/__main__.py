"""`bench/run`: runs suites, and writes what they found into the manual."""

import argparse
import os
import re
import secrets
import shutil
import tempfile
import time
import traceback
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from . import install, report, results
from .inputs import Inputs
from .isolation import exit_with, inner_scratch, run_again_inside
from .processes import BenchError, output, require, servers_in
from .suite import Suite
from .suites import SUITES
from .systems import dfs
from .trial import Options, Trial

RESULTS = dfs.REPOSITORY / "bench/results"
PAGE = dfs.REPOSITORY / "docs/performance.md"
SYSTEMS = sorted({system for suite in SUITES for system in suite.measures})
EXAMPLES = """\
Examples:
  bench/run --list
  bench/run large metadata
  bench/run jobs --systems dfs --out /tmp/mine -D dfs.blocksize=256m"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Measures dfs and its peers in turn, and fills in docs/performance.md.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="default: all, the most important first")
    add("--systems", default=",".join(SYSTEMS), help="default: %(default)s")
    add("--list", action="store_true", help="show the suites, and about how long they take")
    add("--report", action="store_true", help="only write the page and chart from saved results")
    add("--smoke", action="store_true", help="tiny inputs and one sample, to see that all works")
    add("--runs", type=int, help="samples of each figure (default: 3)")
    add("--warm-up", type=float, default=1, metavar="FACTOR", help="lengthens every warm-up")
    add("--seed", type=int, help="of the inputs (default: a new one for each suite)")
    add("--image-files", type=int, metavar="N", help="for the suite `image` (default: 10 million)")
    add("--dfs", type=Path, metavar="BINARY", help="default: the release build")
    add("-D", action="append", default=[], metavar="KEY=VALUE", help="a setting of dfs")
    add("--dir", type=Path, default=Path(tempfile.gettempdir()), help="where the data goes")
    add("--out", type=Path, metavar="DIR", help="for the results, page and chart, instead of ours")
    args = parser.parse_args()
    args.systems = args.systems.split(",")
    for given, known in ((args.suites, [it.name for it in SUITES]), (args.systems, SYSTEMS)):
        if unknown := set(given) - set(known):
            parser.error(f"unknown: {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    for name, least in (("runs", 1), ("image_files", 1), ("seed", 0), ("warm_up", 0)):
        if (value := getattr(args, name)) is not None and not least <= value < 2**63:
            parser.error(f"--{name.replace('_', '-')} {value} is out of range")
    if (args.smoke or args.D) and not args.out and not (args.list or args.report):
        parser.error("figures from --smoke or -D are not for the manual; give --out")
    return args


def list_suites(suites: Sequence[Suite], systems: Sequence[str]) -> None:
    total = 0
    print(f"{'Suite':<10} Minutes  So far  Disk")
    for suite in suites:
        chosen = [system for system in suite.measures if system in systems]
        seconds = sum(suite.measures[system][1] for system in chosen)
        total += seconds
        times = f"{seconds / 60:7.1f} {total / 60:7.1f} {suite.disk_gib:3} GiB"
        print(f"{suite.name:<10} {times}  {suite.summary} ({', '.join(chosen)})")


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    cores = f"{os.cpu_count()} cores of {model[1] if model else os.uname().machine}"
    return f"{cores}, {memory:.0f} GiB of memory"


def run_suite(suite: Suite, args: argparse.Namespace, scratch: Path) -> bool:
    """Returns whether all went well. One system's failure does not stop the others."""
    options = Options(
        dfs=dfs.binary(args.dfs),
        dfs_settings=[f"-D{setting}" for setting in args.D],
        runs=args.runs or (1 if args.smoke else 3),
        warm_up_factor=args.warm_up,
        image_files=args.image_files or (2_500 if args.smoke else 10_000_000),
        is_smoke=args.smoke,
    )
    seed = secrets.randbits(32) if args.seed is None else args.seed
    began = datetime.now(UTC).isoformat(timespec="seconds")
    run = results.Run(began, machine(), output([options.dfs, "--version"]).strip(), seed)
    path = (args.out or RESULTS) / f"{suite.name}.json"
    save = partial(results.save, path, results.fullest(results.load(path)), run)
    with servers_in(scratch / "inputs") as holder:
        inputs = Inputs(holder.directory, seed)
        for system in (system for system in suite.measures if system in args.systems):
            start = time.monotonic()
            try:
                with servers_in(scratch / "trial") as own:
                    suite.measures[system][0](
                        Trial(system, options, own.directory, inputs, run, save)
                    )
                run.finished.append(system)
            except Exception as error:
                run.failed.append(system)
                print(error if isinstance(error, BenchError) else traceback.format_exc())
            save()
            outcome = "failed after" if system in run.failed else "took"
            print(f"{suite.name}: {system} {outcome} {time.monotonic() - start:.0f} s")
    print(f"\n{report.figures_table(suite, run)}\n")
    empty = [row.work for row in suite.rows if not row.cells(run)]
    if empty and len(run.finished) == len(suite.measures):
        print(f"{suite.name}: no figure for: {'; '.join(empty)}")
        return False
    return not run.failed


def publish(out: Path | None) -> None:
    from .chart import draw  # Its library takes seconds to load.

    runs = [results.fullest(results.load((out or RESULTS) / f"{it.name}.json")) for it in SUITES]
    published = [(suite, run) for suite, run in zip(SUITES, runs, strict=True) if run]
    if not published:
        raise BenchError(f"{out or RESULTS}: there are no results")
    page, sections = out / PAGE.name if out else PAGE, report.sections(published)
    page.write_text(report.fill(page.read_text() if page.exists() else "", sections))
    if "targets" in sections:
        draw(published, page.with_suffix(".svg"))
    print(f"Wrote {page}")


def main() -> int:
    args = parse_arguments()
    by_name = {suite.name: suite for suite in SUITES}
    chosen = [by_name[name] for name in args.suites or by_name]
    suites = [suite for suite in chosen if set(suite.measures) & set(args.systems)]
    if not suites:
        raise BenchError("none of these suites measures one of these systems")
    if args.list:
        list_suites(suites, args.systems)
    elif args.report:
        publish(args.out)
    elif scratch := inner_scratch():
        if args.smoke:  # Halves the time that a JVM takes to start.
            os.environ["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
        outcomes = [run_suite(suite, args, scratch) for suite in suites]
        publish(args.out)
        return int(not all(outcomes))
    else:
        dfs.binary(args.dfs)
        require("curl", *(program for suite in suites for program in suite.programs))
        largest = max(suites, key=lambda suite: suite.disk_gib)
        needed, free = 1 if args.smoke else largest.disk_gib, shutil.disk_usage(args.dir).free
        if free < needed * 2**30:
            problem = f"{largest.name} needs {needed} GiB, and {free // 2**30} are free"
            raise BenchError(f"{args.dir}: {problem}; give --dir, or choose other suites")
        install.prepare({it for suite in suites for it in suite.measures if it in args.systems})
        return run_again_inside(args.dir)
    return 0


if __name__ == "__main__":
    exit_with(main)
