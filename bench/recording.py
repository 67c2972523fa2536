#!/usr/bin/env python3
"""Measure `record -g` beside the peer's `record --call-graph dwarf`, each at its default rate and size.

Both run without privileges and with 512 KB rings, while a copy of the workload runs on every CPU.

Exit status: 0 if every target is met, 1 if one is missed, 2 if the measurement could not be made.
"""

from __future__ import annotations

import argparse
import json
import os
import pwd
import random
import resource
import shutil
import statistics
import struct
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
LOST, SAMPLE, LOST_SAMPLES = 2, 9, 13
TRUNCATED = struct.pack("=Q", 0xFFFFFFFFFFFF0000)
MOST_LOST_PERCENT = 0.1
# The event is named because, without privileges or counters, the peer finds none by itself.
COMMON_OPTIONS = ["-e", "cpu-clock:u", "-o", "perf.data"]


@dataclass(frozen=True)
class Workload:
    """A fixed amount of work, and how many times smaller than the peer's its samples must be."""

    command: str
    least_shrinking: int


WORKLOADS = {
    "python3": Workload("python3 job.py", 20),
    "sqlite3": Workload("sqlite3 :memory: <job.sql", 20),
    "xz": Workload("xz -T2 --block-size=1M -c words.txt", 20),
    "g++": Workload("g++ -std=c++20 -O0 -S -o - workload.cpp", 8),
}

PYTHON_JOB = """
import json, re
rows = [{"id": n, "name": f"row {n * 7919 % 10007}"} for n in range(20000)]
for _ in range(60):
    text = json.dumps(sorted(rows, key=lambda row: row["name"]))
    sum(len(word) for word in re.findall(r"[a-z]+", text)) + len(json.loads(text))
"""

SQL_JOB = """
create table t as with recursive n(i) as (select 1 union all select i + 1 from n where i < 1000000)
  select i, printf('%x', i * 2654435761 % 1000003) as k from n;
create index by_k on t(k);
select count(*) from t a join t b on a.k = b.k;
"""

# perf puts its own folder first in PATH. `times` prints the shell's own CPU time, and then that of its children.
RUNNER = """
PATH=/usr/bin:/bin
for ((n = 0; n < {copies}; n++)); do {command} >/dev/null & jobs+=($!); done
for job in "${{jobs[@]}}"; do wait "$job" || exit; done
times >cpu-times
"""


class MeasurementError(Exception):
    """A command failed, so there is no figure."""


@dataclass
class Run:
    """CPU times are in seconds."""

    workload_cpu: float
    recorder_cpu: float = 0
    samples: int = 0
    lost: int = 0
    truncated: int = 0
    data_bytes: int = 0


@dataclass
class Figures:
    """One recorder on one workload, over all runs."""

    lost_percent: float
    added_cpu_percent: float
    recorder_cpu_percent: float
    bytes_per_sample: float
    truncated_percent: float


def write_inputs(folder: Path) -> None:
    (folder / "job.py").write_text(PYTHON_JOB)
    (folder / "job.sql").write_text(SQL_JOB)
    shutil.copy(HERE / "workload.cpp", folder)
    words = (HERE / "workload.cpp").read_text().split()
    (folder / "words.txt").write_text(" ".join(random.Random(1).choices(words, k=1_000_000)))


def count_records(path: Path, run: Run) -> None:
    data = path.read_bytes()
    at, run.data_bytes = struct.unpack_from("=QQ", data, 40)
    end = at + run.data_bytes
    lost = {LOST: 0, LOST_SAMPLES: 0}  # Two counts of the same samples.
    while at < end:
        kind, _, size = struct.unpack_from("=IHH", data, at)
        if kind == SAMPLE:
            run.samples += 1
            run.truncated += data.endswith(TRUNCATED, at, at + size)
        elif kind in lost:
            lost[kind] += struct.unpack_from("=Q", data, at + (16 if kind == LOST else 8))[0]
        at += size
    run.lost = max(lost.values())


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_once(recorder: list[str], workload: Workload, folder: Path, user: int | None) -> Run:
    script = RUNNER.format(copies=len(os.sched_getaffinity(0)), command=workload.command)
    before = children_cpu()
    done = subprocess.run(
        [*recorder, "/bin/bash", "-c", script],
        cwd=folder,
        env={"PATH": "/usr/bin:/bin", "HOME": str(folder), "LC_ALL": "C"},
        user=user,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    if done.returncode != 0:
        raise MeasurementError(f"{' '.join([*recorder, workload.command])} failed: {done.stderr.strip()}")
    times = [word.rstrip("s").split("m") for word in (folder / "cpu-times").read_text().split()]
    run = Run(sum(60 * int(minutes) + float(seconds) for minutes, seconds in times))
    if recorder:
        run.recorder_cpu = children_cpu() - before - run.workload_cpu
        count_records(folder / "perf.data", run)
        (folder / "perf.data").unlink()
    return run


def summarize(runs: list[Run], alone: list[Run]) -> Figures:
    base = statistics.median(run.workload_cpu for run in alone)
    samples, lost = sum(run.samples for run in runs), sum(run.lost for run in runs)
    return Figures(
        lost_percent=100 * lost / (samples + lost),
        added_cpu_percent=100 * (statistics.median(run.workload_cpu for run in runs) / base - 1),
        recorder_cpu_percent=100 * statistics.median(run.recorder_cpu for run in runs) / base,
        bytes_per_sample=sum(run.data_bytes for run in runs) / samples,
        truncated_percent=100 * sum(run.truncated for run in runs) / samples,
    )


def missed_targets(workload: Workload, tool: Figures, peer: Figures) -> list[str]:
    targets = {
        "losses": tool.lost_percent < MOST_LOST_PERCENT,
        "added CPU time": tool.added_cpu_percent <= peer.added_cpu_percent,
        "size": tool.bytes_per_sample * workload.least_shrinking <= peer.bytes_per_sample,
    }
    return [name for name, is_met in targets.items() if not is_met]


def print_rows(name: str, tool: Figures, peer: Figures, missed: list[str]) -> None:
    for who, figures in (("tool", tool), ("peer", peer)):
        row = f"{name:8} {who:5} {figures.lost_percent:7.3f}% {figures.added_cpu_percent:9.1f}%"
        row += f" {figures.recorder_cpu_percent:12.1f}% {figures.bytes_per_sample:13.0f}"
        if figures is tool:
            row += f" {figures.truncated_percent:9.2f}%" + "".join(f"  MISSED: {target}" for target in missed)
        print(row, flush=True)


def measure(options: argparse.Namespace, folder: Path) -> bool:
    user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
    write_inputs(folder)
    if user is not None:
        os.chown(folder, user, -1)
    # With nothing to lock beyond the kernel's allowance, each ring has 512 KB.
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 0))
    peer = options.peer or subprocess.check_output([HERE / "../scripts/newest-perf"], text=True).strip()
    recorders: dict[str, list[str]] = {
        "alone": [],
        "tool": [str(shutil.copy(options.tool, folder)), "record", "-g", *COMMON_OPTIONS],
        # Recent kernels refuse an ordinary user's call chains unless the kernel's part is left out.
        "peer": [peer, "record", "--call-graph", "dwarf", "--user-callchains", *COMMON_OPTIONS],
    }

    print(f"{'workload':14} {'lost':>8} {'added CPU':>10} {'recorder CPU':>13} {'bytes/sample':>13} {'truncated':>10}")
    results = {}
    all_met = True
    for name in options.only:
        runs: dict[str, list[Run]] = {who: [] for who in recorders}
        for _ in range(options.runs):
            for who, recorder in recorders.items():
                runs[who].append(run_once(recorder, WORKLOADS[name], folder, user))
        ours, theirs = summarize(runs["tool"], runs["alone"]), summarize(runs["peer"], runs["alone"])
        missed = missed_targets(WORKLOADS[name], ours, theirs)
        all_met &= not missed
        print_rows(name, ours, theirs, missed)
        results[name] = {"tool": asdict(ours), "peer": asdict(theirs), "missed": missed}
    if options.json:
        options.json.write_text(json.dumps(results, indent=2) + "\n")
    return all_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tool", required=True, help="the program to measure")
    parser.add_argument("--peer", help="the perf to compare with (default: scripts/newest-perf)")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="these workloads")
    parser.add_argument("--runs", type=int, default=5, help="runs of each, in turn (default: 5)")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    options = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            return 0 if measure(options, Path(folder)) else 1
    except (MeasurementError, OSError, subprocess.SubprocessError) as error:
        print(f"recording.py: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
