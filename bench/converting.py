#!/usr/bin/env python3
"""Time flame graphs and exports against their targets. README.md has the method."""

from __future__ import annotations

import argparse
import ctypes
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from compare import FLAT, PR_SET_CHILD_SUBREAPER, Bench, Cost, Digest, Job, Output


def whole_path(path: str) -> str:
    return os.path.abspath(path)


def no_digest(_: Output) -> Digest:
    return Digest()


def exported_samples(path: Path) -> int:
    return sum(thread["samples"]["length"] for thread in json.loads(path.read_bytes())["threads"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", metavar="PATH", required=True, type=whole_path)
    parser.add_argument("--peer", metavar="PATH", type=whole_path, help="a perf whose script is timed too")
    parser.add_argument("--samply", metavar="PATH", default=shutil.which("samply"), type=whole_path)
    parser.add_argument("--inputs", type=Path, default=os.environ.get("SONDE_BENCH_DIR") or "/var/tmp/sonde-bench")
    parser.add_argument("--runs", metavar="N", type=int, default=3)
    args = parser.parse_args()
    if not args.samply:
        parser.error("samply is not installed: get it from conda-forge, and name it with --samply")
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    inputs = args.inputs.resolve()
    bench = Bench(args.tool, args.peer, inputs, args.runs, timeout=600)
    verdicts: list[bool] = []

    def timed(name: str, program: str, data: str, words: str) -> Cost:
        cost = bench.measure([program], Job(data, words, no_digest))[0].cost
        if cost.error or cost.limit:
            sys.exit(f"{name}: {cost.error or cost.limit}")
        print(f"{name:<24}{cost.wall:8.3f} s{cost.peak_mb:7.0f} MB", flush=True)
        return cost

    def judge(seconds: float, most: float) -> None:
        verdicts.append(seconds <= most)
        print(f"    {'within' if verdicts[-1] else 'MISSES'} the target of {most:.3f} s", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        page, ours, theirs = (Path(folder) / name for name in ("page.html", "ours.json", "theirs.json"))
        flat = timed("fp-flat", args.tool, "fp.data", FLAT)
        judge(timed("fp-flame", args.tool, "fp.data", f"flame -o {page}").wall, 2 * flat.wall + 1)
        if args.peer:
            timed("fp-script, by the peer", args.peer, "fp.data", "script")
        for name in ("fp", "dwarf", "build"):
            samply = timed(f"{name}-samply", args.samply, "", f"import --save-only -o {theirs} {inputs}/{name}.data")
            export = timed(f"{name}-firefox", args.tool, f"{name}.data", f"export --format firefox -o {ours}")
            judge(export.wall, samply.wall / 4)
            if exported_samples(ours) < exported_samples(theirs):
                sys.exit(f"{name}: {exported_samples(ours)} samples, and samply has {exported_samples(theirs)}")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
