#!/usr/bin/env python3
"""Compares Python scripts, data types, the kernel's reports and `bench` with the peer's. See README.md."""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

COUNTING_SCRIPT = """
count = 0
def process_event(event):
    global count
    count += len(event["comm"]) > 0
def trace_end():
    print(count)
"""

# The recording, the words, and whether both must print the very same.
READERS = {
    "python": ("fp.data", "script -s count.py", True),
    "data-type": ("fp.data", "report --stdio --no-children -g none -s type,typeoff", False),
    "ctf": ("fp.data", "data convert --force --to-ctf ctf", False),
    "kmem": ("kmem.data", "kmem stat --caller", False),
    "kwork": ("kwork.data", "kwork report", False),
    "timechart": ("timechart.data", "timechart", False),
    "lock": ("lock.data", "lock report", False),
}

# The words, and what finds the figure in either's text.
BENCHMARKS = {
    "sched pipe -l 20000": r"([\d.]+) usecs/op",
    "sched messaging -l 20": r"Total time: ([\d.]+)",
    "syscall basic -l 2000000": r"([\d.]+) usecs/op",
    "mem memcpy -f default -s 64MB -l 10": r"([\d.]+) GB/sec",
    "futex hash -r 1": r"Averaged (\d+)",
    "epoll wait -r 1": r"Averaged (\d+)",
}


def run(program: str, words: list[str], home: str) -> tuple[float, str | None]:
    """Returns the seconds, and the output unless it failed."""
    limits = ["timeout", "120", "prlimit", f"--as={8 << 30}"]
    start = time.perf_counter()
    done = subprocess.run(
        [*limits, program, *words], cwd=home, env={**os.environ, "HOME": home}, capture_output=True, check=False
    )
    return time.perf_counter() - start, done.stdout.decode(errors="replace") if done.returncode == 0 else None


def compare_reader(name: str, programs: list[str], recording: Path, runs: int) -> bool:
    _, words, must_agree = READERS[name]
    times: list[list[float]] = [[], []]
    answers: list[str | None] = [None, None]
    for _ in range(runs):
        for side, program in enumerate(programs):
            with tempfile.TemporaryDirectory() as home:
                Path(home, "count.py").write_text(COUNTING_SCRIPT)
                Path(home, "perf.data").symlink_to(recording)
                seconds, answers[side] = run(program, words.split(), home)
            times[side].append(seconds)
    is_right = answers[0] is not None and (not must_agree or answers[0] == answers[1])
    cells = [
        "failed" if text is None else f"{statistics.median(all_times):.3f} s"
        for text, all_times in zip(answers, times, strict=True)
    ]
    print(f"| {name} | {' | '.join(cells)} |{'' if is_right else ' WRONG'}", flush=True)
    return is_right


def compare_benchmark(words: str, programs: list[str], runs: int) -> bool:
    figures: list[list[float]] = [[], []]
    for _ in range(runs):
        for side, program in enumerate(programs):
            found = re.search(BENCHMARKS[words], run(program, ["bench", *words.split()], "/")[1] or "")
            if found:
                figures[side].append(float(found[1]))
    cells = [f"{min(each):g} to {max(each):g}" if each else "failed" for each in figures]
    print(f"| bench {words} | {' | '.join(cells)} |", flush=True)
    return len(figures[0]) == runs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", required=True)
    parser.add_argument("--peer", required=True)
    parser.add_argument("--inputs", type=Path, default=os.environ.get("SONDE_BENCH_DIR", "/var/tmp/sonde-bench"))
    parser.add_argument("--only", nargs="+", choices=[*READERS, "bench"], default=[*READERS, "bench"])
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    programs = [os.path.abspath(options.tool), os.path.abspath(options.peer)]

    print("| job | tool | peer |\n|---|--:|--:|")
    results = []
    for name in options.only:
        if name == "bench":
            results += [compare_benchmark(words, programs, options.runs) for words in BENCHMARKS]
        elif (recording := options.inputs.resolve() / READERS[name][0]).exists():
            results.append(compare_reader(name, programs, recording, options.runs))
        else:
            print(f"| {name} | skipped: there is no {recording.name} | |")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
