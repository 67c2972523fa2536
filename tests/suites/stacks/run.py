#!/usr/bin/env python3
"""Records real programs with `record -g`, and checks how many of their stacks are whole.

A stack is whole if its outermost frame is a known start of a thread. Every other one must end in [truncated].
In a JIT runtime, the script's hot function must also be named in the stacks of the thread that runs it.
PROFILER names the program under test. Runtimes come from conda-forge, into SONDE_SUITE_DIR, on first use.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "programs"
RUNTIMES = Path(os.environ.get("SONDE_SUITE_DIR", "/var/tmp/sonde-suites"))
HOT_FUNCTION = "the_hot_function"
LEAST_NAMED = 90
LEAST_SAMPLES = 300
THREAD_START = re.compile(r"_start|_dl_start_user|(__GI_)?_*clone3?|runtime\.(goexit|mstart|mcall|morestack|rt0_go)")
QUERY = (
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 2000000) "
    "select count(*) from (select hex(i * 7919 % 100003) k, sum(i) from n group by k order by 2)"
)


@dataclass(frozen=True)
class Case:
    command: str
    least_whole: float = 99
    prepare: str = "true"
    package: str = ""  # From conda-forge.
    is_jit: bool = False


GO_BUILD = "GOCACHE=$PWD/cache CGO_ENABLED=0 go build -o busy"
CASES = {
    "python3": Case("/usr/bin/python3 busy.py"),
    "sqlite3": Case(f"sqlite3 :memory: '{QUERY}'"),
    "xz": Case("xz -T2 --block-size=2M -k input", prepare="head -c 8M $(g++ -print-prog-name=cc1plus) >input"),
    "rust": Case("./busy", prepare="rustc -O busy.rs"),
    "go": Case("./busy", prepare=f"{GO_BUILD} busy.go", package="go-nocgo"),
    "go-no-dwarf": Case("./busy", prepare=f"{GO_BUILD} -ldflags=-w busy.go", package="go-nocgo"),
    "cc1plus": Case("g++ -O1 -c busy.cpp", least_whole=90),
    "clang++": Case("clang++ -std=c++17 -O1 -c busy.cpp", least_whole=90),
    "rustc": Case("rustc -O busy.rs", least_whole=0),
    "node": Case("node busy.js", least_whole=90, package="nodejs", is_jit=True),
    "java17": Case("java Busy", least_whole=90, prepare="javac Busy.java", package="openjdk=17", is_jit=True),
    "python3.12": Case("python3 busy.py", package="python=3.12", is_jit=True),
    "python3.13": Case("python3 busy.py", package="python=3.13", is_jit=True),
}


@dataclass
class Stack:
    thread: str
    frames: list[tuple[str, str]]  # Function and file, the innermost first.

    def is_marked(self) -> bool:
        return self.frames[-1][0] == "[truncated]"

    def is_whole(self) -> bool:
        function, file = self.frames[-1]
        # In a stripped file the start has no name, but what it calls has.
        called = self.frames[-2][0] if len(self.frames) > 1 else ""
        starts_unnamed = function == "[unknown]" and ("/ld-linux" in file or called.startswith("__libc_start_main"))
        return starts_unnamed or THREAD_START.match(function) is not None

    def is_hot(self) -> bool:
        return any(HOT_FUNCTION in function for function, _ in self.frames)


def parse_stacks(script: str) -> list[Stack]:
    stacks = []
    for block in filter(str.strip, script.split("\n\n")):
        head, *lines = block.strip("\n").split("\n")
        matches = (re.fullmatch(r"\s*[0-9a-f]+ (.*) \((.*)\)", line) for line in lines)
        stacks.append(Stack(head.strip(), [(match[1], match[2]) for match in matches if match]))
    return stacks


def install(package: str) -> Path:
    prefix = RUNTIMES / package.replace("=", "-")
    if not (prefix / "bin").is_dir():
        subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", package], check=True)
    return prefix / "bin"


def record(profiler: str, case: Case, folder: Path) -> list[Stack]:
    shutil.copytree(PROGRAMS, folder, dirs_exist_ok=True)
    path = f"{install(case.package)}:{os.environ['PATH']}" if case.package else os.environ["PATH"]
    environment = os.environ | {"PATH": path, "PROFILER": profiler, "PERF_BUILDID_DIR": str(folder / "cache")}

    def run(command: str) -> str:
        return subprocess.check_output(command, shell=True, cwd=folder, env=environment, text=True, errors="replace")

    run(case.prepare)
    run(f'"$PROFILER" record -q -g -e cpu-clock:u {"--jit" * case.is_jit} -o perf.data -- {case.command}')
    return parse_stacks(run('"$PROFILER" script --no-inline -i perf.data -F tid,ip,sym,dso'))


def percent(flags: list[bool]) -> float:
    return 100 * sum(flags) / max(len(flags), 1)


def check(name: str, case: Case, stacks: list[Stack]) -> bool:
    whole = percent([stack.is_whole() for stack in stacks])
    unmarked = sum(not stack.is_whole() and not stack.is_marked() for stack in stacks)
    passed = len(stacks) >= LEAST_SAMPLES and whole >= case.least_whole and unmarked == 0
    summary = f"{name:12} {len(stacks):6} stacks, {whole:6.2f}% whole, {unmarked} cut without a mark"
    if case.is_jit:
        threads = Counter(stack.thread for stack in stacks if stack.is_hot()).most_common(1)
        named = percent([stack.is_hot() for stack in stacks if threads and stack.thread == threads[0][0]])
        passed &= named >= LEAST_NAMED
        summary += f", {named:.2f}% name the hot function"
    print("PASS" if passed else "FAIL", summary, flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; all by default")
    parser.add_argument("--keep", type=Path, help="keep each recording in a folder below this one")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    profiler = shutil.which(os.environ.get("PROFILER", "sonde"))
    if not profiler:
        parser.error("the program that PROFILER names was not found")
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.cases or CASES:
            folder = Path(arguments.keep or scratch).resolve() / name
            passed &= check(name, CASES[name], record(os.path.abspath(profiler), CASES[name], folder))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
