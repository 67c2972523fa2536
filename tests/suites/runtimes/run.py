#!/usr/bin/env python3
"""Records running programs of each runtime with `record -g -p`, and checks their script frames.

A stack is whole if it does not end in [truncated]. A frame of a script is named unless it is [unreadable], or JIT code
that has no name. A stack of a program called "alternate" is impossible if its calls a0 to a20 or b0 to b20 are in any
other order. PROFILER names the program under test, which needs root.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from programs import PROGRAMS, Stage, install

MIN_SAMPLES = 500
MIN_WHOLE = 99
MIN_NAMED = 98
PEERS = {  # Each at the rate of `record -g`, and otherwise as it comes.
    "[python]": {
        "py-spy": "py-spy record -r 999 -f raw -o peer.txt -p {pid}",
        "austin": "austin -i 1ms -o peer.txt -p {pid}",
    },
    "[ruby]": {"rbspy": "rbspy record -s -r 999 -o collapsed -f peer.txt --raw-file peer.gz -p {pid}"},
}
CALL = re.compile(r"(?<![A-Za-z0-9])([ab])([0-9]+)\b")

Frame = tuple[str, str]  # Its name and DSO.


def read_stacks(profiler: str, stage: Stage) -> list[list[Frame]]:
    """Each from the outermost frame."""
    command = [profiler, "script", "-F", "ip,sym,dso", "--no-inline", "--max-stack", "9000"]
    text = subprocess.check_output(
        command, cwd=stage.folder, env=stage.environment, text=True, errors="replace", stderr=subprocess.DEVNULL
    )
    stacks = [re.findall(r"^\s*[0-9a-f]+ (.*) \((.*)\)$", sample, re.MULTILINE) for sample in text.split("\n\n")]
    return [[(name, os.path.basename(dso)) for name, dso in reversed(stack)] for stack in stacks if stack]


def is_impossible(names: list[str], is_whole: bool = True) -> bool:
    calls = [(found[1], int(found[2])) for name in names if (found := CALL.search(name))]
    first = 0 if is_whole or not calls else calls[0][1]
    return any(call != (calls[0][0], first + level) for level, call in enumerate(calls))


@dataclass
class Verdict:
    samples: int
    whole: float
    named: float
    impossible: int

    def passes(self) -> bool:
        enough = self.samples >= MIN_SAMPLES and self.whole >= MIN_WHOLE and self.named >= MIN_NAMED
        return enough and self.impossible == 0


def judge(profiler: str, stage: Stage, seconds: float) -> Verdict:
    program = stage.program
    with stage.running("1000" if program.alternates() else "") as process:
        command = f"{profiler} record -g -o perf.data -p {stage.target_of(process)} -- sleep {seconds}"
        stage.start(command, "record.log").wait()
    stacks = read_stacks(profiler, stage)
    frames = [name for stack in stacks for name, dso in stack if dso == program.dso or dso.startswith("perf-")]
    whole = [stack[0][0] != "[truncated]" for stack in stacks]
    scripts = [[name for name, dso in stack if dso == program.dso] for stack in stacks]
    return Verdict(
        len(stacks),
        100 * sum(whole) / max(len(stacks), 1),
        100 * sum(name not in ("[unreadable]", "[unknown]") for name in frames) / max(len(frames), 1),
        sum(map(is_impossible, scripts, whole)) if program.alternates() else 0,
    )


def cpu_time(process: subprocess.Popen[bytes]) -> float:
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    return float(usage.ru_utime + usage.ru_stime)


def time_rounds(stage: Stage, rounds: int, recorder: str = "") -> float:
    """The CPU time of the program and the recorder together."""
    with stage.running(f"1000 {rounds}") as process:
        recording = stage.start(recorder.format(pid=process.pid), "record.log") if recorder else None
        return cpu_time(process) + (cpu_time(recording) if recording else 0)


def impossible_for_peer(stage: Stage) -> str:
    """Of its folded stacks."""
    output = stage.folder / "peer.txt"
    lines = output.read_text(errors="replace").splitlines() if output.exists() else []
    stacks = [line.rsplit(" ", 1) for line in lines if CALL.search(line) and line[-1].isdigit()]
    total = sum(int(weight) for _, weight in stacks)
    torn = sum(int(weight) for stack, weight in stacks if is_impossible(stack.split(";")))
    return f"{100 * torn / total:.1f}% impossible" if total else ""


def compare(profiler: str, stage: Stage, runs: int, seconds: float) -> str:
    """What each recorder adds to the CPU time of a fixed amount of work: the median over pairs of runs."""
    rounds = 4
    while (taken := time_rounds(stage, rounds)) < seconds / 4:
        rounds *= 2
    rounds = round(rounds * seconds / taken)
    peers = PEERS.get(stage.program.dso, {})
    recorders = {"sonde": f"{profiler} record -g -o perf.data -p {{pid}}"}
    recorders |= {name: f"{install('py-spy austin rbspy')}/{command}" for name, command in peers.items()}
    cells = []
    for name, recorder in recorders.items():
        (stage.folder / "peer.txt").unlink(missing_ok=True)
        repeats = range(1 if name in peers else runs)
        ratios = [time_rounds(stage, rounds, recorder) / time_rounds(stage, rounds) for _ in repeats]
        torn = impossible_for_peer(stage)
        added = f"{100 * statistics.median(ratios) - 100:+.1f}% CPU"
        if name in peers:
            added = f"{added}, {torn}" if torn else "cannot read it"
        cells.append(f"{name} {added}")
    return "; ".join(cells)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only the programs that have this in their names")
    parser.add_argument("--seconds", type=float, default=5, help="of each recording (default: 5)")
    parser.add_argument("--compare", type=int, default=0, metavar="RUNS", help="also measure added CPU, and peers")
    args = parser.parse_args()
    profiler = os.path.abspath(os.environ["PROFILER"])
    passed = True
    for name, program in PROGRAMS.items():
        if args.names and not any(part.lower() in name.lower() for part in args.names):
            continue
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            stage = Stage(program, Path(folder))
            verdict = judge(profiler, stage, args.seconds)
            line = f"{name:24} {verdict.samples:6} stacks, {verdict.whole:6.2f}% whole, {verdict.named:6.2f}% named"
            if program.alternates():
                line += f", {verdict.impossible} impossible"
            if program.alternates() and args.compare:
                line += f"; {compare(profiler, stage, args.compare, args.seconds)}"
        print(f"{'PASS' if verdict.passes() else 'FAIL'} {line}", flush=True)
        passed &= verdict.passes()
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
