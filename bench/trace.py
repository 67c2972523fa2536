#!/usr/bin/env python3
"""Measure how much `trace` slows a program that does little but system calls, beside strace and the peer's trace.

Each tracer writes every call to a file. The program times its own loop, so a tracer's start is not in the slow-down;
it is in the whole time. Needs root and a quiet machine.

Exit status: 0 if the tool meets its targets, 1 if not, 2 if the comparison could not be made.
"""

from __future__ import annotations

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
WORKLOADS = ("io", "paths")
TIMEOUT_SECONDS = 300
SHARE_OF_STRACE = 0.1
LEAST_SHOWN = 0.999
RETURNED_CALL = re.compile(rb"\) += \d")


@dataclass
class Run:
    call_ns: float
    whole_seconds: float
    shown: float  # The share of the loop's calls that have a line with their result.


def run_once(tracer: list[str], workload: list[str], log: Path) -> Run:
    log.unlink(missing_ok=True)
    start = time.monotonic()
    done = subprocess.run(tracer + workload, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=True)
    whole = time.monotonic() - start
    calls, seconds = map(float, done.stdout.split())
    shown = len(RETURNED_CALL.findall(log.read_bytes())) if tracer else 0
    return Run(seconds / calls * 1e9, whole, min(1.0, shown / calls))


def measure(tracers: dict[str, list[str]], workload: list[str], log: Path, runs: int) -> dict[str, Run]:
    rounds = [{name: run_once(tracer, workload, log) for name, tracer in tracers.items()} for _ in range(runs)]
    return {
        name: Run(
            statistics.median(each[name].call_ns for each in rounds),
            statistics.median(each[name].whole_seconds for each in rounds),
            min(each[name].shown for each in rounds),
        )
        for name in tracers
    }


def report(workload: str, results: dict[str, Run]) -> bool:
    alone = results["alone"].call_ns
    added = {name: run.call_ns - alone for name, run in results.items()}
    print(f"\n{workload:8} {'ns/call':>9} {'added':>9} {'slow-down':>10} {'whole s':>8} {'shown':>7}")
    for name, run in results.items():
        shown = "" if name == "alone" else f"{run.shown:.1%}"
        times = f"{run.call_ns:9.0f} {added[name]:9.0f} {run.call_ns / alone:9.2f}x {run.whole_seconds:8.2f}"
        print(f"{name:8} {times} {shown:>7}")
    of_strace, of_peer = added["tool"] / added["strace"], added["tool"] / added["peer"]
    met = of_strace <= SHARE_OF_STRACE and of_peer <= 1 and results["tool"].shown >= LEAST_SHOWN
    verdict = "ok" if met else "MISSED"
    print(f"the tool adds {of_strace:.3f} of strace's time and {of_peer:.2f} of the peer's: {verdict}")
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tool", required=True)
    parser.add_argument("--peer", help="default: the path that scripts/newest-perf prints")
    parser.add_argument("--calls", type=int, default=400_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    peer = args.peer or subprocess.check_output([HERE.parent / "scripts/newest-perf"], text=True).strip()

    with tempfile.TemporaryDirectory() as folder:
        program, log = f"{folder}/syscalls", Path(folder, "calls")
        subprocess.run(["cc", "-O2", str(HERE / "syscalls.c"), "-o", program], check=True)
        tracers = {
            "alone": [],
            "tool": [args.tool, "trace", "-o", str(log), "--"],
            "peer": [peer, "trace", "-o", str(log), "--"],
            "strace": ["strace", "-f", "-T", "-o", str(log), "--"],
        }
        results = {name: measure(tracers, [program, name, str(args.calls)], log, args.runs) for name in WORKLOADS}
    if args.json:
        args.json.write_text(json.dumps(results, default=asdict, indent=2) + "\n")
    verdicts = [report(name, each) for name, each in results.items()]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, subprocess.SubprocessError) as error:
        print(f"trace.py: {error}\n{getattr(error, 'stderr', None) or ''}", file=sys.stderr)
        sys.exit(2)
