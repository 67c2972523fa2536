#!/usr/bin/env python3
"""Compares sonde's text with the newest perf's, byte for byte, over a matrix of options and recordings.

Usage: PROFILER=build/sonde matrix.py [PART OF A CHECK'S NAME...]

The recordings are perf's, of user code with symbols and frame pointers, where its content is right. What is taken out
before the comparison is in MEANT, and docs/from-perf.md gives the reasons.
"""

import difflib
import re
import sys
from functools import partial
from itertools import groupby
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
-w 12,20,20 | --no-demangle | --full-source-path -s srcline | --no-itrace | -f
"""
GRAPHS = """
-g none | -g graph,0.5,callee | -g fractal,1,caller | -g folded,0,caller,count | -g graph,0,callee,period | -G
-g graph,0.5,callee,address | --max-stack 2 -g callee | -p outer -s parent -g none | -p outer -x -g none
"""
SCRIPT = """
--ns | --reltime | --deltatime | -G | --max-stack 2 | -c split | -C 0 | -S heavy | --dsos split | --time 0%-50%
--show-task-events | --show-mmap-events | --show-switch-events | --show-lost-events | --show-cgroup-events
-F comm,pid,tid,cpu,time,event | -F ip,sym,symoff,dso | -F period,ip,dsoff,dso | -F +misc | -F -period | -F +pid
-F sw:tid,ip | --no-demangle
"""

PADDING = r"(?<=\.)\.+(?= |$)|(?<= ) +| +$"
# For the checks whose names have the first pattern, the second is taken out of both texts.
MEANT = [
    (r"", r"#\n# \((Tip|Cannot load tips).*\n#\n"),
    (r"dsoff|buildid-list", r"/tmp/perf-vdso\.so-\w+|\[vdso\]"),
    (r"report .*-C 0", r"#\n# Total Lost Samples: 0\n#\n(?!# Samples)"),
    (r"--full-source-path", r"\./\w+/(?=\.\.?/)"),
    (r"^group: .*--symbol-filter=li", r"^ +0\.00% .*\] (?!.*li).*\n"),
    (r"^group: .*--no-group", r"(?<= of event)s"),
    (r"callee,address", r"(?<=main )\S+:\d+$|(?<=outer )\S+:\d+$"),
    (r"^faults: report", r"(?<=Overhead) +Latency|(?<=^# \.{8})  \.{8}(?= )|(?<=%) +[\d.]+%"),
    (r"-s symoff|^group: .*(--symbol-filter|-w )|report .*--full-source-path", PADDING),
]
# Where perf refuses the command or cuts the values, sonde's text must have this row instead.
KNOWN_ROWS = {
    r"-s dso_daddr": r"% +libc\.so\.6 *$",
    r"-s mem,snoop": r"100\.00% +N/A +N/A$",
    r"^trace: report .*(inline |comm,trace)$": r"100\.00% .* filename=\./split pid=(\d+) old_pid=\1$",
    r"-s trace_fields": r"50\.00% +257 +4294967196 +0x[0-9a-f]+ +524288 +0 +/etc/ld\.so\.cache$",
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
        *(("flat", f"{script} -F ip,{more}") for more in ("srcline", "sym,srcline --full-source-path")),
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
    text = done.stdout
    for checks, difference in MEANT:
        if re.search(checks, f"{kind}: {command}"):
            text = re.sub(difference, "", text, flags=re.MULTILINE)
    return [*text.rstrip().splitlines(), "failed" if done.returncode else "succeeded"]


def with_ties_sorted(lines: list[str]) -> list[str]:
    return [line for _, tied in groupby(lines, lambda line: line.partition("%")[0]) for line in sorted(tied)]


def record(kind: str) -> None:
    """Record until no sample is in the loader, whose start perf names after the wrong side of a call."""
    for _ in range(20):
        shell(f"$NEW_PERF record -q {RECORDINGS[kind]} -o {kind}.data ./split")
        if kind not in SAMPLED or "ld-linux" not in shell(f"$NEW_PERF script -i {kind}.data -F ip,dso"):
            return


def compare(kind: str, command: str) -> str:
    if not Path(f"{kind}.data").exists():
        record(kind)
    theirs, ours = answer("$NEW_PERF", kind, command), answer("$SONDE", kind, command)
    if theirs != ours and "src" in command:  # perf gives up on its addr2line when the machine is busy.
        theirs = answer("$NEW_PERF", kind, command)
    for checks, row in KNOWN_ROWS.items():
        if re.search(checks, f"{kind}: {command}"):
            require(ours[-1] == "succeeded" and any(re.search(row, line) for line in ours), f"no row is like {row}")
            return "has the known row, and is not compared with perf"
    if "-s symoff" in command:  # Rows of equal share come in another order.
        theirs, ours = with_ties_sorted(theirs), with_ties_sorted(ours)
    difference = list(difflib.unified_diff(theirs, ours, "perf", "sonde", n=0, lineterm=""))
    require(not difference, "\n" + "\n".join(difference[2:10]))
    return f"{len(ours) - 1} lines"


def main() -> int:
    checks = {f"{kind}: {command}": partial(compare, kind, command) for kind, command in rows()}
    with scratch():
        return run_checks(checks, sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
