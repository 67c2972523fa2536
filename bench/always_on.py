#!/usr/bin/env python3
"""Checks that a recorder's memory and descriptors stay flat over many files and many short processes."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

MOST_MEMORY_GROWTH = 0.10
MEMORY_SLACK_KB = 2048
MOST_DESCRIPTOR_GROWTH = 8

# Starts as many processes as each line of its input says, and answers with a line.
SPAWNER = 'while read -r n; do for ((i = 0; i < n; i++)); do /bin/true "$i"; done; echo; done'


@dataclass
class Usage:
    memory_kb: int
    descriptors: int


def usage_of(pid: int) -> Usage:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return Usage(int(status["RssAnon"].split()[0]), len(os.listdir(f"/proc/{pid}/fd")))


def newest_file(folder: Path) -> Path | None:
    return max(folder.glob("perf.data.*"), default=None)


def measure(tool: str, options: list[str], files: int, processes: int, folder: Path) -> list[Usage]:
    command = [tool, "--buildid-dir", str(folder / "cache"), "record", "-q", "-e", "cpu-clock", *options]
    command += ["--switch-output", "--switch-max-files=3", "-o", str(folder / "perf.data"), "bash", "-c", SPAWNER]
    usages = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as recorder:
        assert recorder.stdin and recorder.stdout
        for done in range(1, files + 1):
            recorder.stdin.write(f"{processes // files}\n")
            recorder.stdout.readline()
            previous = newest_file(folder)
            recorder.send_signal(signal.SIGUSR2)
            while newest_file(folder) == previous:
                if recorder.poll() is not None:
                    sys.exit("the recorder has ended")
                time.sleep(0.01)
            usages.append(usage_of(recorder.pid))
            if done % max(1, files // 10) == 0:
                now = usages[-1]
                print(f"{done:6} {done * (processes // files):10} {now.memory_kb:10} {now.descriptors:12}")
    return usages


def median_usage(usages: list[Usage]) -> Usage:
    middle = len(usages) // 2
    return Usage(sorted(u.memory_kb for u in usages)[middle], sorted(u.descriptors for u in usages)[middle])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", required=True)
    parser.add_argument("--files", type=int, default=200)
    parser.add_argument("--processes", type=int, default=100_000)
    parser.add_argument("--options", default="-g", help="for record, as in --options=--off-cpu")
    arguments = parser.parse_args()
    if arguments.files < 4:
        parser.error("--files must be at least 4")

    print(" files  processes  memory KB  descriptors")
    with tempfile.TemporaryDirectory() as folder:
        usages = measure(arguments.tool, arguments.options.split(), arguments.files, arguments.processes, Path(folder))
    # The first quarter is for warming up.
    quarter = len(usages) // 4
    early, late = median_usage(usages[quarter : 2 * quarter]), median_usage(usages[-quarter:])
    is_flat = (
        late.memory_kb <= early.memory_kb * (1 + MOST_MEMORY_GROWTH) + MEMORY_SLACK_KB
        and late.descriptors <= early.descriptors + MOST_DESCRIPTOR_GROWTH
    )
    print(
        f"second quarter to last: {early.memory_kb} to {late.memory_kb} KB, "
        f"{early.descriptors} to {late.descriptors} descriptors: {'flat' if is_flat else 'GROWING'}"
    )
    return 0 if is_flat else 1


if __name__ == "__main__":
    sys.exit(main())
