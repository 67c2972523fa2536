#!/usr/bin/env python3
"""Measure what `record --heap`, `funclatency` and `record --off-cpu` cost the program, each beside its peer.

Each program times its own work, and the tools take turns. Needs root, tracefs and a quiet machine.

Exit status: 0 if the tool meets its targets, and 1 if not.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
TIMEOUT_SECONDS = 300
MOST_ADDED = 0.1
BPFTRACE = """uprobe:./calling:empty { @start[tid] = nsecs; }
uretprobe:./calling:empty /@start[tid]/ { @times = hist(nsecs - @start[tid]); delete(@start[tid]); }"""
REDIS = ["-s", "redis.socket"]


def printed_number(command: list[str]) -> float:
    """The one line of the output that is a number with a point."""
    text = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=True).stdout
    return next(float(line) for line in text.splitlines() if "." in line and line.replace(".", "").isdigit())


def medians(runs: int, measures: dict[str, Callable[[], float]]) -> dict[str, float]:
    rounds = [{name: measure() for name, measure in measures.items()} for _ in range(runs)]
    return {name: statistics.median(each[name] for each in rounds) for name in measures}


def print_added(title: str, times: dict[str, float]) -> bool:
    added = {name: taken / times["alone"] - 1 for name, taken in times.items() if name != "alone"}
    print(f"{title}: " + ", ".join(f"{name} {share:+.1%}" for name, share in added.items()), flush=True)
    return added["tool"] < MOST_ADDED


def heap(tool: str, _: str, runs: int) -> bool:
    subprocess.run(["c++", "-O2", HERE / "allocating.cpp", "-o", "allocating"], check=True)
    prefixes: dict[str, list[str]] = {"alone": [], "tool": [tool, "record", "--heap", "-o", "heap.data"]}
    times = medians(runs, {name: partial(printed_number, [*words, "./allocating"]) for name, words in prefixes.items()})
    times["heaptrack"] = printed_number(["heaptrack", "-o", "heaptrack", "./allocating"])
    return print_added(f"heap, {times['alone']:.2f} s alone", times)


def latency(tool: str, _: str, runs: int) -> bool:
    subprocess.run(["cc", "-O2", "-fcf-protection=none", HERE / "calling.c", "-o", "calling"], check=True)
    commands = {
        "tool": [tool, "funclatency", "-o", "latency", "empty", "--", "./calling"],
        "bpftrace": ["bpftrace", "-e", BPFTRACE, "-c", "./calling"],
    }
    times = medians(runs, {name: partial(printed_number, command) for name, command in commands.items()})
    print("latency, for each call: " + ", ".join(f"{name} {taken:.0f} ns" for name, taken in times.items()), flush=True)
    return times["tool"] <= times["bpftrace"]


def time_of_request(recorder: list[str]) -> float:
    recording = subprocess.Popen(recorder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) if recorder else None
    time.sleep(2 if recording else 0)
    load = ["redis-benchmark", *REDIS, "-c", "1", "-n", "100000", "-t", "get", "--csv"]
    row = subprocess.check_output(load, text=True, timeout=TIMEOUT_SECONDS).splitlines()[-1]
    if recording:
        has_run = recording.poll() is None
        recording.send_signal(signal.SIGINT)
        recording.wait(TIMEOUT_SECONDS)
        if not has_run:
            return float("nan")
    return 1 / float(row.split(",")[1].strip('"'))


def waiting(tool: str, peer: str, runs: int) -> bool:
    words = ["redis-server", "--port", "0", "--unixsocket", REDIS[1], "--save", ""]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as server:
        try:
            time.sleep(0.5)
            record = ["record", "--off-cpu", "-o", "waits.data", "-p", str(server.pid)]
            recorders = {"alone": [], "tool": [tool, *record], "every wait": [tool, *record, "--off-cpu-thresh", "0"]}
            recorders |= {"peer": [peer, *record]} if peer else {}
            times = medians(runs, {name: partial(time_of_request, words) for name, words in recorders.items()})
        finally:
            server.kill()
    return print_added(f"waiting, {times['alone'] * 1e6:.1f} us for each request alone", times)


def main() -> int:
    parts = {"heap": heap, "latency": latency, "waiting": waiting}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tool", required=True, type=lambda path: os.path.abspath(str(path)))
    parser.add_argument("--peer", default="", help="a perf that was built with BPF, for --off-cpu")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chdir(folder)
        verdicts = [parts[name](args.tool, args.peer, args.runs) for name in args.only]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
