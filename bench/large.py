#!/usr/bin/env python3
"""Time the tool on a server's recording and on a very large program, each at one size and at ten times that.

README.md has the method. It needs 13 GB in /var/tmp. Exit status: 0 if every target is met, 1 if one is missed.
"""

from __future__ import annotations

import argparse
import ctypes
import os
import random
import struct
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from compare import FLAT, GRAPH, PR_SET_CHILD_SUBREAPER, Bench
from growth import (
    CODE,
    FINISHED_ROUND,
    PID,
    SAMPLE,
    Records,
    comm,
    fork,
    mapping,
    record,
    sample,
    trailer,
    write_recording,
)
from scaling import EXIT, MOST_GROWTH, timed

CPUS, ROUNDS, STACKS, DEPTH = 128, 391, 1000, 10  # Each CPU runs a new process in each round.
SAMPLE_BYTES = 56 + 8 * DEPTH
WITH_CALLCHAIN, SAMPLE_TYPE_AT = 0x10127, 136
SOME_PID, SOME_ROUND = 0x7A7B7C7D, 0x6A6B6C6D  # Replaced in each copy of a run of samples.
MOST_MEMORY_GROWTH = 1.5


def code_of(program: Path) -> range:
    """The file offsets of its .text."""
    line = next(line for line in subprocess.check_output(["objdump", "-h", program]).splitlines() if b" .text " in line)
    size, offset = (int(line.split()[column], 16) for column in (2, 5))
    return range(offset, offset + size)


def run_of_samples(code: range, count: int) -> bytes:
    chance = random.Random(1)
    stacks = [[CODE + offset for offset in chance.sample(code, DEPTH)] for _ in range(STACKS)]
    records = []
    for n in range(count):
        stack = stacks[n % STACKS]
        start = struct.pack("=QQiiIIQQ", 1, stack[0], SOME_PID, SOME_PID, 100 + n, SOME_ROUND, 1, DEPTH)
        records.append(record(SAMPLE, start + struct.pack(f"={DEPTH}Q", *stack)))
    return b"".join(records)


def write_server(path: Path, program: Path, size: int) -> None:
    code = code_of(program)
    samples = run_of_samples(code, size // (CPUS * ROUNDS * SAMPLE_BYTES))

    def ring(round_number: int, cpu: int) -> bytes:
        pid, time = PID + 1 + round_number * CPUS + cpu, (round_number + 1) << 32
        end = time + (1 << 31)
        own = samples.replace(struct.pack("=ii", SOME_PID, SOME_PID), struct.pack("=ii", pid, pid))
        return (
            fork(time, PID, pid)
            + comm(time + 1, pid, "server")
            + mapping(time + 2, pid, CODE, code.stop, str(program))
            + own.replace(struct.pack("=I", SOME_ROUND), struct.pack("=I", round_number + 1))
            + record(EXIT, struct.pack("=iiiiQ", pid, PID, pid, PID, end) + trailer(end, pid))
        )

    end_of_round = record(FINISHED_ROUND, b"")
    write_recording(path, (b"".join(ring(n, cpu) for cpu in range(CPUS)) + end_of_round for n in range(ROUNDS)))
    with path.open("r+b") as file:
        file.seek(SAMPLE_TYPE_AT)
        file.write(struct.pack("=Q", WITH_CALLCHAIN))


def link_program(path: Path, units: int) -> None:
    """Each unit has about a megabyte of debug info."""
    fields = "".join(f"int f{n};" for n in range(170))
    functions = "".join(
        f"struct s{n} {{ {fields} }};\n"
        f"static inline int inner{n}(struct s{n}* s) {{ return s->f1 * s->f2; }}\n"
        f"__attribute__((used)) static int outer{n}(struct s{n}* s) {{ return inner{n}(s) + {n}; }}\n"
        for n in range(400)
    )
    unit = path.with_name("unit.o")
    subprocess.run(["cc", "-O1", "-g", "-c", "-xc", "-", "-o", unit], input=functions.encode(), check=True)
    subprocess.check_call(["cc", "-shared", "-nostdlib", "-Wl,--build-id", *[unit] * units, "-o", path])


def samples_all_over(program: Path) -> Records:
    code = code_of(program)
    yield mapping(1, PID, CODE, code.stop, str(program))
    for n, offset in enumerate(code[:: len(code) // 20_000]):
        yield sample(2 + n, PID, CODE + offset)


def compare_sizes(bench: Bench, title: str, words: str, has_steady_memory: bool) -> bool:
    small, large = (timed(bench, bench.tool, name, words) for name in ("small", "large"))
    is_met = large.wall <= MOST_GROWTH * small.wall
    is_met &= not has_steady_memory or large.peak_mb <= MOST_MEMORY_GROWTH * small.peak_mb
    figures = f"{small.wall:9.2f}{large.wall:9.2f}{small.peak_mb:9.0f}{large.peak_mb:9.0f}"
    print(f"{title:<28}{figures}{'' if is_met else '  MISSED'}", flush=True)
    return is_met


def measure(bench: Bench) -> list[bool]:
    folder = bench.inputs
    print(f"{'':<28}{'small, s':>9}{'large, s':>9}{'MB':>9}{'MB':>9}")
    for name, units in (("small", 100), ("large", 1000)):
        link_program(folder / f"{name}.so", units)
        write_recording(folder / name, samples_all_over(folder / f"{name}.so"))
    lines = f"{FLAT} --sort srcline"
    verdicts = [compare_sizes(bench, "debug info, first run", lines, False)]
    verdicts.append(compare_sizes(replace(bench, kept_homes=folder), "debug info, repeated", lines, False))
    for name, gigabytes in (("small", 1), ("large", 10)):
        write_server(folder / name, folder / "small.so", gigabytes * 10**9)
    jobs = {"flat": FLAT, "graph": GRAPH, "script": "script --no-inline"}
    return verdicts + [compare_sizes(bench, f"server, {name}", words, True) for name, words in jobs.items()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", metavar="PATH", required=True)
    parser.add_argument("--runs", metavar="N", type=int, default=1)
    args = parser.parse_args()
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        return 0 if all(measure(Bench(os.path.abspath(args.tool), "", Path(folder), args.runs, timeout=600))) else 1


if __name__ == "__main__":
    sys.exit(main())
