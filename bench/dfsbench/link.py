"""`bench/link`: runs one command against a dfs cluster, across a shaped link."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from .isolation import exit_with, inner_scratch, run_again_inside
from .network import Link, network_in
from .systems import dfs

DESCRIPTION = """\
Starts a namenode and three datanodes, each in a network namespace of its own, and runs COMMAND in
a fifth. It finds the binary on its PATH as `dfs`, the cluster in DFS_CONFIG, the nodes' processes
in DFS_PIDS and their logs in DFS_LOGS. Everything is removed afterwards."""
EXAMPLE = "Example:\n  bench/link --mtu 9000 --ceiling -- dfs bench read"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/link",
        description=DESCRIPTION,
        epilog=EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--mtu", type=int, default=1500, help="of every link (default: 1500)")
    add("--delay", type=int, default=0, metavar="MS", help="added to the client's round trips")
    add("--loss", type=float, default=0, metavar="PERCENT", help="on the client's link, each way")
    add("--no-offloads", action="store_true", help="send single packets, as loss does")
    add("--ceiling", action="store_true", help="first print what the bare link carries")
    add("--dfs", type=Path, metavar="BINARY", help="default: the release build")
    add("--dir", type=Path, default=Path(tempfile.gettempdir()), help="where the data goes")
    add("-D", action="append", default=[], metavar="KEY=VALUE", help="for nodes and clients")
    add("command", nargs="+", metavar="COMMAND")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    link = Link(args.mtu, args.delay, args.loss, not (args.no_offloads or args.loss))
    program = dfs.binary(args.dfs)
    scratch = inner_scratch()
    if not scratch:
        return run_again_inside(args.dir)
    (scratch / "bin").mkdir()
    (scratch / "bin/dfs").symlink_to(program)
    with network_in(scratch / "network") as network:
        network.shape(link)
        if args.ceiling:
            rate, round_trip = network.ceiling_mib_per_second(), network.round_trip_ms()
            print(f"{link}: TCP {rate:.0f} MiB/s, round trip {round_trip} ms", file=sys.stderr)
        settings = [f"-D{setting}" for setting in args.D]
        with dfs.on_hosts(program, scratch / "dfs", network.hosts, settings) as cluster:
            variables = {
                "PATH": f"{scratch / 'bin'}:{os.environ['PATH']}",
                "DFS_PIDS": ",".join(map(str, cluster.pids().values())),
                "DFS_LOGS": str(cluster.directory),
            }
            return subprocess.call(args.command, env=os.environ | variables)


if __name__ == "__main__":
    exit_with(main)
