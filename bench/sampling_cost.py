#!/usr/bin/env python3
"""Measure the parts of what `record -g` costs a command, each as a share of the command's own CPU time.

A program's time varies by more from run to run than a recorder adds to it. These parts do not. With --pairs it also
times the command alone and recorded, turn about, which takes many pairs to settle. It needs root.
"""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
WARM_UP_SECONDS = 2


def timer_share(folder: Path, recorder: list[str]) -> float:
    """What the interrupts of a recorder that takes no stacks add to those that a spinning thread has anyway."""
    spinner = folder / "interrupted"
    subprocess.run(["cc", "-O2", HERE / "interrupted.c", "-o", spinner], check=True)

    def taken(prefix: list[str]) -> float:
        return float(subprocess.check_output([*prefix, str(spinner), "1"], stderr=subprocess.DEVNULL))

    return statistics.median(taken(recorder) - taken([]) for _ in range(5))


def own_cpu_seconds(pid: int) -> float:
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def measure(recorder: list[str], command: str, seconds: float, folder: Path) -> str:
    """The command is run again and again, on one CPU's worth of time."""
    looping = ["timeout", str(WARM_UP_SECONDS + seconds + 0.5), "sh", "-c", f"while {command}; do :; done"]
    log = folder / "log"
    with log.open("w") as said, subprocess.Popen([*recorder, *looping], stdout=subprocess.DEVNULL, stderr=said) as run:
        time.sleep(WARM_UP_SECONDS)
        start_up = own_cpu_seconds(run.pid)
        time.sleep(seconds)
        share = 100 * (own_cpu_seconds(run.pid) - start_up) / seconds
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{run.pid}/status").read_text())[0]
    text = log.read_text(errors="replace")
    lost = re.search(r"lost (\d+)", text, re.IGNORECASE)
    line = f"recorder {share:.1f}%, {int(peak) // 1024} MB, {lost[1] if lost else 0} lost"
    if copies := re.search(r"copied (\d+) stacks.* ([0-9.]+) microseconds", text):
        line += f", copying {int(copies[1]) * float(copies[2]) / 1e4 / (WARM_UP_SECONDS + seconds + 0.5):.1f}%"
    return line


def added_to_program(recorder: list[str], command: str, pairs: int, folder: Path) -> str:
    """The median over the pairs, and the range in which the true median lies 19 times out of 20."""

    def cpu_seconds(prefix: list[str]) -> float:
        timed = [
            "bash",
            "-c",
            f"TIMEFORMAT='%3U %3S'; {{ time {command} >/dev/null 2>&1; }} 2>\"$0\"",
            str(folder / "time"),
        ]
        subprocess.run([*prefix, *timed], check=True, stderr=subprocess.DEVNULL, env={**os.environ, "LC_ALL": "C"})
        return sum(map(float, (folder / "time").read_text().split()))

    def added(turn: int) -> float:
        is_first = turn % 2 == 0
        seconds = {
            is_recorded: cpu_seconds(recorder if is_recorded else []) for is_recorded in (is_first, not is_first)
        }
        return 100 * (seconds[True] / seconds[False] - 1)

    shares = sorted(added(turn) for turn in range(pairs))
    edge = max(0, round(pairs / 2 - pairs**0.5) - 1)
    return f"{statistics.median(shares):.1f}% ({shares[edge]:.1f} to {shares[-1 - edge]:.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tool", required=True, help="the program to measure")
    parser.add_argument("--peer", help="a perf, to measure with --call-graph dwarf")
    parser.add_argument("--rate", default="999", help="samples a second (default: 999)")
    parser.add_argument("--seconds", type=float, default=8, help="of each measurement (default: 8)")
    parser.add_argument("--pairs", type=int, default=0, help="of runs, alone and recorded (default: none)")
    parser.add_argument("commands", nargs="*", metavar="COMMAND", help="for a shell; it should keep one CPU busy")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        folder = Path(scratch)
        os.environ.setdefault("PERF_BUILDID_DIR", str(folder / "cache"))
        record = ["record", "-F", options.rate, "-o", str(folder / "perf.data")]
        print(f"timer interrupts, with any recorder: {timer_share(folder, [options.tool, *record]):.1f}%", flush=True)
        for command in options.commands:
            tool = [options.tool, *record, "-g", "-v"]
            print(f"{command}\n  tool: {measure(tool, command, options.seconds, folder)}")
            if options.pairs:
                print(f"  added to the program: {added_to_program(tool, command, options.pairs, folder)}", flush=True)
            if options.peer:
                peer = [options.peer, *record, "--call-graph", "dwarf"]
                print(f"  peer: {measure(peer, command, options.seconds, folder)}", flush=True)


if __name__ == "__main__":
    main()
