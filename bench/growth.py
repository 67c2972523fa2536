#!/usr/bin/env python3
"""Time the tool on made-up recordings of awkward shapes, at one size and at ten times that.

Linear work takes ten times as long, and quadratic work a hundred times. Each run is held to a limit of memory and of
time. Exit status: 0 if every job stays within its limits and within MOST_GROWTH, 1 if one does not.
"""

from __future__ import annotations

import argparse
import os
import resource
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

MOST_GROWTH = 20  # Ten times the size also means more misses in the CPU's caches.
LEAST_SECONDS = 0.05  # A shorter time is mostly that of starting.
COMM, FORK, SAMPLE, MMAP2, FINISHED_ROUND = 3, 7, 9, 10, 68
USER, IS_EXEC, HAS_BUILD_ID = 2, 1 << 13, 1 << 14
PID, CODE, PAGE = 5_000_000, 0x1000_0000, 4096  # The id is above any real one.
REPORT = "report --stdio --symfs . -i perf.data"

Records = Iterator[bytes]


def record(kind: int, body: bytes, misc: int = USER) -> bytes:
    return struct.pack("=IHH", kind, misc, 8 + len(body)) + body


def trailer(time: int, pid: int) -> bytes:
    return struct.pack("=iiQQ", pid, pid, time, 1)


def padded(text: str) -> bytes:
    return text.encode() + bytes(8 - len(text) % 8)


def comm(time: int, pid: int, name: str, misc: int = IS_EXEC) -> bytes:
    return record(COMM, struct.pack("=ii", pid, pid) + padded(name) + trailer(time, pid), misc)


def fork(time: int, parent: int, child: int) -> bytes:
    return record(FORK, struct.pack("=iiiiQ", child, parent, child, parent, time) + trailer(time, child))


def mapping(time: int, pid: int, start: int, size: int, path: str, build: int = 0) -> bytes:
    identity = struct.pack("=I20s", 20, build.to_bytes(20, "little")) if build else bytes(24)
    body = struct.pack("=iiQQQ24sII", pid, pid, start, size, 0, identity, 5, 2) + padded(path)
    return record(MMAP2, body + trailer(time, pid), USER | (HAS_BUILD_ID if build else 0))


def sample(time: int, pid: int, address: int, event: int = 1) -> bytes:
    return record(SAMPLE, struct.pack("=QQiiQQ", event, address, pid, pid, time, 1))


def write_recording(path: Path, records: Records, events: int = 1) -> None:
    """Write cpu-clock events on CLOCK_MONOTONIC, whose samples have an id, address, thread, time and period."""
    attr = bytearray(128)
    struct.pack_into("=IIQQQQQ", attr, 0, 1, len(attr), 0, 1, 0x10107, 0, 1 << 18 | 1 << 25)
    struct.pack_into("=i", attr, 92, 1)
    ids_at, entry_size = 104, len(attr) + 16
    attrs_at = ids_at + 8 * events
    data_at = attrs_at + entry_size * events
    with path.open("wb") as out:
        out.seek(ids_at)
        out.writelines(struct.pack("=Q", 1 + event) for event in range(events))
        out.writelines(attr + struct.pack("=QQ", ids_at + 8 * event, 8) for event in range(events))
        for number, each in enumerate(records):
            out.write(each if number % 10_000 else each + record(FINISHED_ROUND, b""))
        sections = (attrs_at, data_at - attrs_at, data_at, out.tell() - data_at)
        out.seek(0)
        out.write(struct.pack("=8sQQQQQQ48x", b"PERFILE2", ids_at, entry_size, *sections))


def mappings_at_one_address(count: int, _: Path) -> Records:
    for n in range(1, count + 1):
        yield mapping(2 * n, PID, CODE, PAGE * (1 + n * 7919 % count), "//anon" if n % 2 else "/no/library")
        yield sample(2 * n + 1, PID, CODE + PAGE * (n * 31 % 64))


def shrinking_mappings(count: int, _: Path) -> Records:
    for n in range(1, count + 1):
        yield mapping(2 * n, PID, CODE, PAGE * (1 + count - n), "/no/library")
        yield sample(2 * n + 1, PID, CODE + PAGE * (n * 31 % 64))


def jitdump_loads(count: int, folder: Path) -> Records:
    yield mapping(1, PID, CODE, 16 * PAGE, "//anon")
    yield mapping(2, PID, 2 * CODE, PAGE, "/jit-1.dump")
    with (folder / "jit-1.dump").open("wb") as dump:
        dump.write(struct.pack("=IIIIIIQQ", 0x4A695444, 1, 40, 62, 0, PID, 0, 0))
        for n in range(count):
            address, size = CODE + n % 16 * 16, 16 + n % 3 * 8
            body = struct.pack("=iiQQQQ", PID, PID, address, address, size, n) + b"f%d\0" % (n % 1000) + bytes(size)
            dump.write(struct.pack("=IIQ", 0, 16 + len(body), 10 + 2 * n) + body)
            yield sample(11 + 2 * n, PID, address + 4)


def overlapping_map_lines(count: int, folder: Path) -> Records:
    (folder / "tmp").mkdir()
    lines = (f"{CODE + n:x} {2 * (count - n):x} f{n % 1000}\n" for n in range(count))
    (folder / f"tmp/perf-{PID}.map").write_text("".join(lines))
    yield mapping(1, PID, CODE, 2 * count, "//anon")
    yield from (sample(2 + n, PID, CODE + 2 * n) for n in range(count))


def fork_chain(count: int, _: Path) -> Records:
    yield comm(1, PID, "chain")
    yield mapping(2, PID, CODE, PAGE, "/no/program")
    for n in range(1, count + 1):
        yield fork(3 * n, PID + n - 1, PID + n)
        yield mapping(3 * n + 1, PID + n, CODE + 2 * n * PAGE, PAGE, "/no/library")
        yield sample(3 * n + 2, PID + n, CODE + n % 2 * PAGE)


def children_of_a_large_parent(count: int, _: Path) -> Records:
    yield from (mapping(1, PID, CODE + 2 * n * PAGE, PAGE, "/no/library") for n in range(8191))
    for n in range(1, count + 1):
        yield fork(3 * n, PID, PID + n)
        yield mapping(3 * n + 1, PID + n, PAGE, PAGE, "/no/plugin")
        yield sample(3 * n + 2, PID + n, CODE)


def execs_of_one_thread(count: int, _: Path) -> Records:
    for n in range(1, count + 1):
        yield comm(3 * n, PID, f"program{n % 100}")
        yield mapping(3 * n + 1, PID, CODE + n * PAGE, PAGE, "/no/program")
        yield sample(3 * n + 2, PID, CODE + n % 64 * PAGE)


def reused_pids(count: int, _: Path) -> Records:
    for n in range(1, count + 1):
        yield fork(3 * n, PID, PID + 1)
        yield mapping(3 * n + 1, PID + 1, CODE, PAGE, "//anon")
        yield sample(3 * n + 2, PID + 1, CODE)


def files_with_build_ids(count: int, _: Path) -> Records:
    for n in range(1, count + 1):
        yield mapping(2 * n, PID, CODE + n * PAGE, PAGE, f"/no/library{n}", build=n)
        yield sample(2 * n + 1, PID, CODE + n * PAGE)


def one_sample_for_each_event(count: int, _: Path) -> Records:
    yield from (sample(n, PID, CODE, event=n) for n in range(1, count + 1))


def thread_names(count: int, folder: Path) -> Records:
    def named(prefix: str) -> Records:
        for n in range(1, count + 1):
            yield comm(2 * n, PID + n, f"{prefix}{n}")
            yield sample(2 * n + 1, PID + n, CODE)

    write_recording(folder / "perf.data.old", named("before"))
    yield from named("after")


@dataclass(frozen=True)
class Job:
    records: Callable[[int, Path], Records]
    size: int
    words: str = REPORT
    has_many_events: bool = False


JOBS = {
    "mappings": Job(mappings_at_one_address, 200_000),
    "shrinking-mappings": Job(shrinking_mappings, 200_000),
    "jitdump": Job(jitdump_loads, 200_000),
    "perf-map": Job(overlapping_map_lines, 200_000),
    "fork-chain": Job(fork_chain, 20_000),
    "fork-fan": Job(children_of_a_large_parent, 20_000),
    "execs": Job(execs_of_one_thread, 100_000),
    "reused-pids": Job(reused_pids, 10_000),
    "files": Job(files_with_build_ids, 10_000),
    "files-archive": Job(files_with_build_ids, 10_000, "archive -i perf.data -o packed.tar"),
    "files-inject": Job(files_with_build_ids, 10_000, "inject -b -i perf.data -o injected.data"),
    "events": Job(one_sample_for_each_event, 2_000, has_many_events=True),
    "events-script": Job(one_sample_for_each_event, 2_000, "script -i perf.data", has_many_events=True),
    "diff-names": Job(thread_names, 4_000, "diff -s comm perf.data.old perf.data"),
}


@dataclass(frozen=True)
class Limits:
    megabytes: int
    seconds: int

    def apply(self) -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (self.megabytes << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def measure(tool: Path, job: Job, size: int, limits: Limits) -> tuple[float, float] | None:
    """Return the seconds of CPU time and the peak in megabytes, or None if the run failed or met a limit."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        write_recording(folder / "perf.data", job.records(size, folder), size if job.has_many_events else 1)
        child = subprocess.Popen(
            ["timeout", "-s", "KILL", str(limits.seconds), tool, *job.words.split()],
            cwd=folder,
            env={**os.environ, "HOME": name, "DEBUGINFOD_URLS": ""},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            preexec_fn=limits.apply,
        )
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    return (usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024) if child.returncode == 0 else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", metavar="PATH", type=Path, required=True)
    parser.add_argument("--scale", type=float, default=1, help="multiply every size by this")
    parser.add_argument("--megabytes", type=int, default=3072)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("jobs", metavar="JOB", nargs="*", help=f"any of: {', '.join(JOBS)}")
    args = parser.parse_args()
    if unknown := set(args.jobs) - set(JOBS):
        parser.error(f"there is no job {unknown.pop()}")
    limits = Limits(args.megabytes, args.seconds)

    print(f"{'job':<20}{'N':>9}{'CPU s':>8}{'at 10 N':>9}{'x':>6}{'MB':>7}{'at 10 N':>9}")
    missed = False
    for name in args.jobs or JOBS:
        size = max(1, round(JOBS[name].size * args.scale))
        small = measure(args.tool.resolve(), JOBS[name], size, limits)
        large = small and measure(args.tool.resolve(), JOBS[name], 10 * size, limits)
        if not small or not large:
            missed = True
            print(f"{name:<20}{size:9}  MISSED: it failed or met a limit at {'10 N' if small else 'N'}", flush=True)
            continue
        growth = large[0] / max(small[0], LEAST_SECONDS)
        missed |= growth > MOST_GROWTH
        row = f"{name:<20}{size:9}{small[0]:8.2f}{large[0]:9.2f}{growth:6.1f}{small[1]:7.0f}{large[1]:9.0f}"
        print(row + ("  MISSED" if growth > MOST_GROWTH else ""), flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
