#!/usr/bin/env python3
"""Records real programs with `record -g`, and checks that their stacks are whole and true.

A stack is whole if its outermost frame starts a thread. Every other one must end in [truncated]. Stacks are also taken
where gdb stops the program, and none may differ from the truth. In a JIT runtime, the script's hot function must
instead be named in the stacks of the thread that runs it. PROFILER names the program under test, which needs root.
"""

import argparse
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from cases import CASES, Bench, install
from stacks import (
    SCRIPT_FIELDS,
    Stack,
    judge_at_stops,
    parse_stacks,
    percent,
    samply_roots,
    share_of_known_roots,
)

HERE = Path(__file__).resolve().parent
SCRIPTS = HERE.parents[2] / "scripts"
HOT_FUNCTION = "the_hot_function"
MIN_NAMED = 90
MIN_SAMPLES = 300
PERFS_LARGEST_COPY = "--call-graph dwarf,65528"
NATIVE_STACKS = "-g --no-script-frames"  # gdb knows nothing of a script's functions.


def read(bench: Bench, tool: str, file: str) -> list[Stack]:
    return parse_stacks(bench.run(f"{tool} script {SCRIPT_FIELDS} --ns --max-stack 9000 -i {file} 2>/dev/null"))


def judge(bench: Bench, recorders: dict[str, str]) -> dict[str, Counter[str]]:
    """`recorders` has each tool's option for call graphs."""
    lines = [
        f"{tool} record -q {how} -e cs -c 1 -k mono -o stops{i}.data -p"
        for i, (tool, how) in enumerate(recorders.items())
    ]
    bench.environment |= {"RECORDERS": "\n".join(lines), "HAS_ASSEMBLY": "1" * bench.case.has_assembly}
    command = shlex.quote(f"exec {bench.case.command} >/dev/null 2>&1")
    bench.run(f"gdb -q -batch -nx -x {HERE}/at_stops.py --args sh -c {command} >gdb.log 2>&1")
    stops = bench.folder / "stops.json"
    return {tool: judge_at_stops(stops, read(bench, tool, f"stops{i}.data")) for i, tool in enumerate(recorders)}


def named_share(stacks: list[Stack]) -> float:
    hot = [any(HOT_FUNCTION in frame.function for frame in stack.frames) for stack in stacks]
    threads = Counter(stack.thread for stack, is_hot in zip(stacks, hot, strict=True) if is_hot).most_common(1)
    return percent(
        [is_hot for stack, is_hot in zip(stacks, hot, strict=True) if threads and stack.thread == threads[0][0]]
    )


def check(name: str, bench: Bench, profiler: str) -> bool:
    bench.measure(f"{profiler} record -g {'--jit' * bench.case.is_jit} -o sonde.data --")
    stacks = read(bench, profiler, "sonde.data")
    whole = percent([stack.is_whole() for stack in stacks])
    unmarked = sum(not stack.is_whole() and not stack.is_marked() for stack in stacks)
    passed = len(stacks) >= MIN_SAMPLES and whole >= bench.case.min_whole and unmarked == 0
    summary = f"{name:12} {len(stacks):6} stacks, {whole:6.2f}% whole, {unmarked} cut without a mark"
    if bench.case.is_jit:
        passed &= named_share(stacks) >= MIN_NAMED
        summary += f", {named_share(stacks):.2f}% name the hot function"
    elif bench.case.has_truth:
        verdicts = judge(bench, {profiler: NATIVE_STACKS})[profiler]
        passed &= verdicts["right"] > 0 and verdicts["wrong"] == verdicts["cut"] == 0
        summary += f"; at stops {dict(verdicts)}"
    print("PASS" if passed else "FAIL", summary, flush=True)
    return passed


def compare(name: str, bench: Bench, profiler: str, perf: str, runs: int) -> bool:
    """Print a row of the table in docs/stacks.md."""
    recorders = [
        "",
        f"{profiler} record -g -o sonde.data --",
        f"{perf} record -F 999 {PERFS_LARGEST_COPY} -o perf.data --",
    ]
    # In turns, since the machine's speed drifts.
    seconds = [[bench.measure(recorder) for recorder in recorders] for _ in range(runs)]
    added = [f"{statistics.median(100 * (run[i] / run[0] - 1) for run in seconds):.0f}%" for i in (1, 2)]
    ours = read(bench, profiler, "sonde.data")
    roots = [stack.frames[-1] for stack in ours if stack.is_whole()]
    perfs = share_of_known_roots([stack.frames[-1] for stack in read(bench, perf, "perf.data")], roots)
    # samply records only where kernel.perf_event_paranoid is below 2, so its unwinder is given perf's copies.
    bench.run(f"{install('samply')}/samply import --save-only -o samply.json.gz perf.data >/dev/null 2>&1")
    samplys = share_of_known_roots(samply_roots(bench.folder / "samply.json.gz"), roots)
    verdicts = judge(bench, {profiler: NATIVE_STACKS, perf: PERFS_LARGEST_COPY})
    wrong = {tool: f"{counts['wrong']} of {counts.total()}" for tool, counts in verdicts.items()}
    whole, marked = (percent([test(stack) for stack in ours]) for test in (Stack.is_whole, Stack.is_marked))
    cells = [name, f"{whole:.1f}%", f"{marked:.1f}%", wrong[profiler], added[0], f"{perfs:.1f}%", wrong[perf], added[1]]
    print("|", " | ".join([*cells, f"{samplys:.1f}%"]), "|", flush=True)
    return verdicts[profiler]["wrong"] == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; all by default")
    parser.add_argument("--keep", type=Path, help="keep each recording in a directory below this one")
    parser.add_argument("--compare", type=int, metavar="RUNS", help="measure beside perf and samply, over so many runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    if not (found := shutil.which(os.environ.get("PROFILER", "sonde"))):
        parser.error("the program that PROFILER names was not found")
    profiler = os.path.abspath(found)
    subprocess.run([SCRIPTS / "install-packages", "stacks"], check=True)
    perf = subprocess.check_output([SCRIPTS / "newest-perf"], text=True).strip() if arguments.compare else ""
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.cases or [
            name for name, case in CASES.items() if not perf or (case.has_truth and not case.is_jit)
        ]:
            bench = Bench(CASES[name], Path(arguments.keep or scratch).resolve() / name)
            passed &= compare(name, bench, profiler, perf, arguments.compare) if perf else check(name, bench, profiler)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
