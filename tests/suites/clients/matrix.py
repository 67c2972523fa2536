#!/usr/bin/env python3
"""Compares sonde's text with the newest perf's, byte for byte, over a matrix of options and recordings.

Usage: PROFILER=build/sonde matrix.py [PART OF A CHECK'S NAME...]

The recordings are perf's, of user code with symbols and frame pointers, where its content is right.
docs/from-perf.md gives the reason for each difference that is meant. Those checks are counted apart, and not as passes.
"""

import difflib
import re
import sys
from functools import partial
from pathlib import Path

from harness import attempt, require, run_checks, scratch, shell

RECORDINGS = {
    "flat": "-F 499 -e cpu-clock:u --sample-cpu",
    "stacks": "-F 499 -e cpu-clock:u --sample-cpu -g",
    "group": "-F 499 -e '{cpu-clock:u,task-clock:u}' --sample-cpu",
    "faults": "-e page-faults:u -c 1 -d -W --sample-cpu --user-regs=ax,sp -Iax --all-cgroups --switch-events",
    "trace": "-e syscalls:sys_enter_openat,syscalls:sys_exit_openat,sched:sched_process_exec",
}
SAMPLED = ("flat", "stacks", "group")

REPORT = """
-n | --show-total-period | --show-cpu-utilization | -s comm | -s pid | -s tgid | -s dso | -s sym | -s symoff | -s cpu
-s socket | -s srcline | -s srcfile | -s time | -s time --time-quantum 20ms | -s dso,sym -n | -s +cpu | -q | -U
-F overhead,sample,period,sym | -F sample,comm -s comm | --percent-limit 20 | -c split | -d split | -S heavy
--symbol-filter=li | -S light --percentage relative | -C 0 | --time 0%-50% | --time 10%/2 | -t , | -t , -n -s comm,sym
-w 12,20,20 | --no-demangle | --full-source-path -s srcline -d split | --no-itrace | -f
"""
GRAPHS = """
-g none | -g graph,0.5,callee | -g fractal,1,caller | -g folded,0,caller,count | -g graph,0,callee,period | -G
-g graph,0.5,callee,address | --max-stack 2 -g callee | -p outer -s parent -g none | -p outer -x -g none
"""
SCRIPT = """
--ns | --reltime | --deltatime | -G | --max-stack 2 | -c split | -C 0 | -C 1 | -S heavy | --dsos split | --time 0%-50%
--show-task-events | --show-mmap-events | --show-switch-events | --show-lost-events | --show-cgroup-events
-F comm,pid,tid,cpu,time,event | -F ip,sym,symoff,dso | -F period,ip,dsoff,dso | -F +misc | -F -period | -F +pid
-F sw:tid,ip | --no-demangle
"""

# Patterns for the names of checks, with what sonde does otherwise than perf.
MEANT = {
    r"-s symoff": "the heading is as wide as its column",
    r"^group: .*--symbol-filter": "the filter applies to every event",
    r"^group: .*-w ": "the heading spans the figures",
    r"^group: .*--no-group": "one event is not `events`",
    r"callee,address": "a caller's line is that of the call",
    r"^faults: report ": "context switches give a Latency column, and memory keys need no --mem-mode",
    r"^trace: report ": "fields are not cut",
}


def options(table: str) -> list[str]:
    return ["", *(option.strip() for option in re.split(r"[|\n]", table.strip()))]


def rows() -> list[tuple[str, str]]:
    report, script = "report --stdio --no-inline", "script --no-inline"
    return [
        *((kind, f"{report} --no-children -g none {more}") for kind in SAMPLED for more in options(REPORT)),
        *(("stacks", f"{report} -d split {how} {more}") for how in ("", "--no-children") for more in options(GRAPHS)),
        *((kind, f"{script} {more}") for kind in SAMPLED for more in options(SCRIPT)),
        *(("flat", f"{report} {more}") for more in ("-H", "--tasks", "--stats", "-T")),
        *(("group", f"{report} {more}") for more in ("--group", "--no-group", "--group -n")),
        *(("flat", f"{script} -F ip,{more}") for more in ("srcline", "srcline --full-source-path --dsos split")),
        *(("faults", f"{script} -F tid,{more}") for more in ("addr", "weight", "data_src", "iregs", "uregs", "cgroup")),
        *(("faults", f"{script} --show-{kind}-events -F tid,time") for kind in ("switch", "cgroup", "namespace")),
        *(("faults", f"{report} -s {key}") for key in ("cgroup", "weight", "local_weight", "dso_daddr", "mem,snoop")),
        *(("trace", f"{report} {more}") for more in ("", "-s trace_fields", "-s comm,trace")),
        *(("trace", f"{script} {more}") for more in ("", "-F trace:event,trace", "--ns")),
        *((kind, command) for kind in RECORDINGS for command in ("evlist", "evlist -v", "evlist -F", "evlist -g")),
        *((kind, "buildid-list | sort") for kind in ("flat", "stacks")),
    ]


def answer(tool: str, kind: str, command: str) -> list[str]:
    name, _, rest = command.partition(" ")
    done = attempt(f"{tool} {name} -i {kind}.data {rest}")
    text = re.sub(r"#\n# \((Tip|Cannot load tips).*\n#\n", "", done.stdout).rstrip()
    text = re.sub(r"/tmp/perf-vdso\.so-\w+", "[vdso]", text)
    return [*text.splitlines(), "failed" if done.returncode else "succeeded"]


def compare(kind: str, command: str) -> str:
    if not Path(f"{kind}.data").exists():
        # On a known CPU, so that -C 0 keeps every sample and -C 1 none.
        shell(f"taskset -c 0 $NEW_PERF record -q {RECORDINGS[kind]} -o {kind}.data ./split")
    theirs, ours = answer("$NEW_PERF", kind, command), answer("$SONDE", kind, command)
    difference = list(difflib.unified_diff(theirs, ours, "perf", "sonde", n=0, lineterm=""))
    require(not difference, "\n" + "\n".join(difference[2:10]))
    return f"{len(ours) - 1} lines"


def main() -> int:
    checks = {f"{kind}: {command}": partial(compare, kind, command) for kind, command in rows()}
    meant = {name: how for name in checks for pattern, how in MEANT.items() if re.search(pattern, name)}
    if not sys.argv[1:]:  # A check that is asked for by name shows its difference.
        for name, how in meant.items():
            print(f"differs {name}: {how}")
            del checks[name]
    with scratch():
        return run_checks(checks, sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
