#!/usr/bin/env python3
"""Measure how the tool scales with threads and with its input, and how far it is from the floor.

README.md has the method. Exit status: 0 if every target is met, 1 if one is missed.
"""

from __future__ import annotations

import argparse
import ctypes
import os
import struct
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from compare import FLAT, GRAPH, JOBS, PR_SET_CHILD_SUBREAPER, Bench, Cost, Digest, Job

EXIT, SAMPLE, FINISHED_ROUND = 4, 9, 68
TIME_WORD = 3  # In a sample of make-inputs.sh: after the header, the address and the thread.
LEAST_GAIN, MOST_GROWTH = 1.7, 11
GROWING = {"flat": FLAT, "graph": GRAPH, "flame": "flame --format svg", "script": "script --no-inline"}


def timed(bench: Bench, program: str, data: str, words: str) -> Cost:
    cost = bench.measure([program], Job(data, words, lambda _: Digest()))[0].cost
    if cost.error or cost.limit:
        sys.exit(f"{words}: {cost.error or cost.limit}")
    return cost


def floor_seconds(bench: Bench, data: str, output_bytes: int) -> float:
    """Time the copying of the input from the page cache, and at the same time of that much output to the pipe."""
    with tempfile.NamedTemporaryFile("w") as script:
        script.write(f"dd if='{bench.inputs / data}' of=/dev/null bs=256K &\n")
        script.write(f"dd if=/dev/zero bs=256K count={output_bytes} iflag=count_bytes\nwait\n")
        script.flush()
        return timed(bench, "/bin/sh", "", script.name).wall


def measure_jobs(bench: Bench, heading: str) -> list[bool]:
    print(f"\n{heading:<22}{'1 thread':>9}{'2 threads':>10}{'gain':>6}{'serial':>8}{'floor':>8}{'x floor':>8}")
    verdicts = []
    for name, job in JOBS.items():
        if not job.data:
            continue
        one, two = (timed(bench, "/usr/bin/env", job.data, f"SONDE_THREADS={n} {bench.tool} {job.args}") for n in "12")
        floor = floor_seconds(bench, job.data, two.output_bytes)
        verdicts.append(one.wall >= LEAST_GAIN * two.wall or not ("graph" in name or "script" in name))
        serial = min(max(2 * two.wall / one.wall - 1, 0), 1)  # By Amdahl's law.
        row = f"{name:<22}{one.wall:9.3f}{two.wall:10.3f}{one.wall / two.wall:6.2f}{serial:8.0%}"
        row += f"{floor:8.3f}{two.wall / floor:8.1f}"
        print(row + ("" if verdicts[-1] else "  MISSED"), flush=True)
    return verdicts


def repeat_samples(source: Path, target: Path, times: int) -> None:
    """Write a recording in which the source's threads run that many times as long, with the same stacks."""
    file = source.read_bytes()
    start, size = struct.unpack_from("=QQ", file, 40)
    first, later, time_words = bytearray(), bytearray(), []
    at = start
    while at < start + size:
        kind, _, length = struct.unpack_from("=IHH", file, at)
        if kind == SAMPLE:
            time_words.append(len(later) // 8 + TIME_WORD)
        if kind in (SAMPLE, FINISHED_ROUND):
            later += file[at : at + length]
        if kind != EXIT:
            first += file[at : at + length]
        at += length
    words = memoryview(later).cast("Q")
    span = max(words[word] for word in time_words) - min(words[word] for word in time_words) + 1
    new_size = len(first) + (times - 1) * len(later)
    head, features = bytearray(file[:start]), bytearray(file[at:])
    struct.pack_into("=Q", head, 48, new_size)
    for entry in range(int.from_bytes(file[72:104], "little").bit_count()):
        (offset,) = struct.unpack_from("=Q", features, 16 * entry)
        struct.pack_into("=Q", features, 16 * entry, offset + new_size - size)
    with target.open("wb") as out:
        out.write(head + first)
        for _ in range(times - 1):
            for word in time_words:
                words[word] += span
            out.write(later)
        out.write(features)


def measure_growth(bench: Bench, folder: Path) -> list[bool]:
    (folder / "samples-1").symlink_to(bench.inputs / "fp.data")
    repeat_samples(bench.inputs / "fp.data", folder / "samples-10", 10)
    source = Path(__file__).with_name("crowd.c")
    subprocess.check_call(["cc", "-O1", "-g", "-fno-omit-frame-pointer", "-pthread", source, "-o", folder / "crowd"])
    record = [bench.tool, "record", "-qN", "-e", "cpu-clock", "-F", "20000", "--call-graph", "fp", "-m", "8M", "-o"]
    for kind in ("processes", "threads", "mappings"):
        for factor in (1, 10):
            subprocess.check_call([*record, f"{kind}-{factor}", "./crowd", kind, str(2000 * factor)], cwd=folder)

    print(f"\n{'ten times the':<22}{'before':>9}{'after':>10}{'x':>6}{'MB':>8}{'after':>8}")
    verdicts = []
    for kind in ("samples", "processes", "threads", "mappings"):
        for name, words in GROWING.items():
            small, large = (timed(replace(bench, inputs=folder), bench.tool, f"{kind}-{n}", words) for n in (1, 10))
            verdicts.append(large.wall <= MOST_GROWTH * small.wall)
            row = f"{f'{kind}, {name}':<22}{small.wall:9.3f}{large.wall:10.3f}{large.wall / small.wall:6.1f}"
            print(f"{row}{small.peak_mb:8.0f}{large.peak_mb:8.0f}{'' if verdicts[-1] else '  MISSED'}", flush=True)
    return verdicts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", metavar="PATH", required=True)
    parser.add_argument("--inputs", type=Path, default=os.environ.get("SONDE_BENCH_DIR") or "/var/tmp/sonde-bench")
    parser.add_argument("--runs", metavar="N", type=int, default=3)
    args = parser.parse_args()
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    bench = Bench(os.path.abspath(args.tool), "", args.inputs.resolve(), args.runs, timeout=600)
    listing = timed(bench, "/bin/cat", "", "/proc/kallsyms")
    print(f"the kernel prints its symbols in {listing.wall:.3f} s, which a first run waits for")
    verdicts = measure_jobs(bench, "first run")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        verdicts += measure_jobs(replace(bench, kept_homes=Path(folder)), "repeated run")
        verdicts += measure_growth(bench, Path(folder))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
