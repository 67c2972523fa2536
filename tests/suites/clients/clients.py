#!/usr/bin/env python3
"""Runs the programs that people use with perf, unchanged, on sonde's files and with sonde as `perf`.

Usage: PROFILER=build/sonde clients.py [PART OF A CHECK'S NAME...]
"""

import json
import re
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from harness import Check, attempt, conda_program, require, run_checks, scratch, shell

PERFPARSER = "/usr/lib/x86_64-linux-gnu/libexec/hotspot-perfparser"
PERF2BOLT = "/usr/lib/llvm-16/bin/perf2bolt"

RECORD = "$SONDE record -q -F 499 -o f.data"
SAMPLED = {
    "plain": f"{RECORD} ./split",
    "-g": f"{RECORD} -g ./split",
    "fp": f"{RECORD} --call-graph fp ./split",
    "dwarf": f"{RECORD} --call-graph dwarf ./split",
}
OTHER_FILES = {
    "-z": f"{RECORD} -z --call-graph dwarf ./split",  # Debian's hotspot and samply 0.13 read nobody's compressed files.
    "pipe": f"{RECORD} -g -o - ./split >f.data",
    "group": f"{RECORD} -e '{{cpu-clock,page-faults}}' -d --sample-cpu --switch-events --all-cgroups ./split",
    "tracepoints": "$SONDE record -q -o f.data -e 'syscalls:sys_enter_*at,sched:sched_process_exec' ./split",
    "attached": f"sh -c './split; ./split; ./split' & {RECORD} -p $! -- sleep 0.7; wait",
    "--threads": f"{RECORD} --threads ./split",
    "--off-cpu": f"{RECORD} --off-cpu sh -c './split; sleep 0.1'",
    "--overwrite": f"{RECORD} --overwrite ./split",
    "rotated": f"{RECORD} -g --switch-output=1s sh -c './split; ./split; ./split; ./split'"
    "; mv $(ls f.data.2* | tail -n 1) f.data",
    "--max-size": f"{RECORD} --max-size 12K ./split || [ $? = 143 ]",
    "trace record": "$SONDE trace record -q -o f.data ./split",
    "inject -b": "$NEW_PERF record -q -B -o in.data ./split; $SONDE inject -b -i in.data -o f.data",
    "inject -j": f"cc -O2 $PROGRAMS/dumping_runtime.c -o runtime; {RECORD} -k mono -o in.data ./runtime $PWD"
    "; $SONDE inject -j -i in.data -o f.data",
    "inject --convert-callchain": f"{RECORD} --call-graph dwarf -o in.data ./split"
    "; $SONDE inject --convert-callchain -i in.data -o f.data",
}


def make(recipe: str) -> int:
    """Make f.data, and return how many samples the newest perf finds in it."""
    shell(f"rm -rf f.data*; {recipe}")
    count = len(shell("$NEW_PERF script -i f.data -F tid").splitlines())
    require(count > 0, "the recording has no samples")
    return count


def perf_reads(recipe: str) -> str:
    count = make(recipe)
    command = "script -i f.data -G -F comm,tid,time,event,ip,dso"
    ours = shell(f"$SONDE {command}").split()
    for perf in ("$NEW_PERF", "$OLD_PERF"):
        theirs = attempt(f"{perf} {command}; {perf} report -i f.data --stdio --header >/dev/null")
        require(theirs.returncode == 0 and not theirs.stderr, f"{perf} says: {theirs.stderr.strip()[:300]}")
        # perf 6.1 names the kernel and the vDSO in its own way, so only 7.2's files are compared.
        pairs = zip(ours, theirs.stdout.split(), strict=False)
        unlike = [(a, b) for a, b in pairs if a != b and not a.startswith("([")]
        require(len(ours) == len(theirs.stdout.split()) and not unlike, f"{perf} reads it otherwise: {unlike[:3]}")
    return f"both perfs read the same {count} samples"


def perf_reads_counts() -> str:
    shell("$SONDE stat record -o f.data -e task-clock,page-faults ./split")
    faults = {
        shell(f"{tool} stat -x, report -i f.data 2>&1 | grep page-faults | tr -d , | awk '{{ print $1 + 0 }}'")
        for tool in ("$SONDE", "$NEW_PERF", "$OLD_PERF")
    }
    require(len(faults) == 1 and int(min(faults)) > 0, f"they differ: {faults}")
    return f"all three count {int(min(faults))} page faults"


def hotspot_parses(recipe: str) -> str:
    count = make(recipe)
    stats = dict(re.findall(r"^([\w ]+): (\d+)", shell(f"{PERFPARSER} --input f.data --print-stats 2>&1"), re.M))
    require(int(stats["samples"]) == count, f"it finds {stats['samples']} samples, and perf {count}")
    # Its stream has each name that it resolved.
    shell(f"{PERFPARSER} --input f.data --output stream")
    names = [b"heavy"] + ([] if recipe == SAMPLED["plain"] else [b"outer"])
    require(all(name in Path("stream").read_bytes() for name in names), f"it lacks one of {names}")
    return f"{count} samples, with names"


def hotspot_asks() -> str:
    text = shell("as_perf $SONDE; perf version --build-options; perf record --help")
    wanted = ["zstd: [ on  ]", "libtraceevent: [ on  ]", "--sample-cpu", "--switch-events", "--compression-level"]
    require(all(words in text for words in wanted), f"it lacks one of {wanted}")
    return "it finds the features that it looks for"


def samply_imports(recipe: str) -> str:
    count = make(recipe)
    shell(f"{conda_program('samply')} import --save-only -o profile.json f.data")
    threads = json.loads(Path("profile.json").read_text())["threads"]
    found = sum(thread["samples"]["length"] for thread in threads)
    depth = max(thread["stackTable"]["length"] - thread["stackTable"]["prefix"].count(None) for thread in threads)
    require(found == count, f"it finds {found} samples, and perf {count}")
    require(depth >= 3 or recipe == SAMPLED["plain"], "it finds no stacks")
    return f"{count} samples"


def bolt_converts(recorder: str) -> str:
    make(f"{recorder} record -q -e cpu-clock:u -o f.data ./split")
    profiles = {
        shell(f"as_perf {tool}; rm -f out; {PERF2BOLT} -nl -p f.data -o out ./split >&2; sort out")
        for tool in ("$SONDE", "$NEW_PERF")
    }
    require(len(profiles) == 1, "its profile differs from the one through perf")
    require("heavy" in min(profiles), "its profile lacks the hot function")
    return f"the same {len(min(profiles).splitlines())} lines as through perf"


CARGO_RECORD = "as_perf $SONDE; exec perf record -F 997 --call-graph dwarf,64000 -g -o perf.data"


def cargo_flamegraph() -> str:
    shell(f"{CARGO_RECORD} ./split")

    def heavy_stacks(tool: str) -> list[list[str]]:
        samples = shell(f"as_perf {tool}; perf script --force").split("\n\n")
        stacks = [re.findall(r"^\t *\w+ ([^+ ]+)", sample, re.M) for sample in samples]
        return [stack[:3] for stack in stacks if stack[:1] == ["heavy"]]

    ours = heavy_stacks("$SONDE")
    require(ours == heavy_stacks("$NEW_PERF"), "the stacks differ from perf's")
    require(ours.count(["heavy", "outer", "main"]) > 100, "the stacks lack their callers")
    return f"{len(ours)} stacks as perf prints them"


def cargo_flamegraph_interrupted() -> str:
    script = f"ln -sfn $SONDE bin/perf; exec bin/{CARGO_RECORD.split('exec ')[1]} sh -c './split; >ready; sleep 60'"
    with subprocess.Popen(["bash", "-c", script], stderr=subprocess.DEVNULL) as recorder:
        while not Path("ready").exists() and recorder.poll() is None:
            time.sleep(0.05)
        recorder.send_signal(signal.SIGINT)
    require(recorder.returncode == -signal.SIGINT, f"the recorder ended with {recorder.returncode}")
    require("heavy" in shell("perf script --force"), "the recording lacks its samples")
    return "it dies of SIGINT, and leaves a whole file"


def main() -> int:
    checks: dict[str, Check] = {
        "hotspot asks": hotspot_asks,
        **{f"hotspot, {kind}": partial(hotspot_parses, recipe) for kind, recipe in SAMPLED.items()},
        **{f"samply, {kind}": partial(samply_imports, recipe) for kind, recipe in SAMPLED.items()},
        "perf2bolt, sonde's file": partial(bolt_converts, "$SONDE"),
        "perf2bolt, perf's file": partial(bolt_converts, "$NEW_PERF"),
        "cargo flamegraph": cargo_flamegraph,
        "cargo flamegraph, Ctrl-C": cargo_flamegraph_interrupted,
        **{f"perf, {kind}": partial(perf_reads, recipe) for kind, recipe in (SAMPLED | OTHER_FILES).items()},
        "perf, stat record": perf_reads_counts,
    }
    with scratch():
        return run_checks(checks, sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
