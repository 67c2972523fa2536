#!/usr/bin/env python3
"""Measure `record` beside the peer's with the same options, at 4 kHz and at the highest rate that is allowed.

Exit status: 0 if the tool never costs or loses more than the peer, 1 if it does, 2 if there is no measurement.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from recording import HERE, WORKLOADS, MeasurementError, Run, run_once, summarize, write_inputs

COSTS = {"lost_percent": "lost", "added_cpu_percent": "added CPU", "recorder_cpu_percent": "recorder CPU"}


def compare(programs: list[str], options: list[str], workload: str, count: int, folder: Path) -> bool:
    recorders = [[program, "record", "-e", "cpu-clock", "-o", "perf.data", *options] for program in programs]
    recorders.insert(0, [])  # The workload alone.
    runs: list[list[Run]] = [[] for _ in recorders]
    for _ in range(count):
        for recorder, kept in zip(recorders, runs, strict=True):
            kept.append(run_once(recorder, WORKLOADS[workload], folder, None))
    ours, theirs = (vars(summarize(kept, runs[0])) for kept in runs[1:])
    missed = [title for cost, title in COSTS.items() if ours[cost] > theirs[cost]]
    cells = "".join(f"{f'{ours[cost]:.2f}% ({theirs[cost]:.2f}%)':>22}" for cost in COSTS)
    print(f"{' '.join(options):<30}{cells}{''.join(f'  MISSED: {title}' for title in missed)}", flush=True)
    return not missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tool", required=True, help="the program to measure")
    parser.add_argument("--peer", help="the perf to compare with (default: scripts/newest-perf)")
    parser.add_argument("--workload", choices=WORKLOADS, default="sqlite3")
    parser.add_argument("--runs", type=int, default=5, help="runs of each, in turn (default: 5)")
    args = parser.parse_args()
    print(f"{'options (the peer in brackets)':<30}{''.join(f'{title:>22}' for title in COSTS.values())}")
    try:
        peer = args.peer or subprocess.check_output([HERE / "../scripts/newest-perf"], text=True).strip()
        programs = [os.path.abspath(args.tool), os.path.abspath(peer)]
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            write_inputs(Path(folder))
            verdicts = [
                compare(programs, ["--call-graph", mode, "-F", rate], args.workload, args.runs, Path(folder))
                for mode in ("fp", "dwarf")
                for rate in ("4000", "max")
            ]
    except (MeasurementError, OSError, subprocess.SubprocessError) as error:
        print(f"overhead.py: {error}", file=sys.stderr)
        return 2
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
