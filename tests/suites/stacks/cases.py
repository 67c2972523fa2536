"""The programs whose stacks are checked, and how to get each one ready."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "programs"
RUNTIMES = Path(os.environ.get("SONDE_SUITE_DIR", "/var/tmp/sonde-suites"))
QUERY = (
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 1000000) "
    "select count(*) from (select md5(i::text) k, sum(i) from n group by k order by 2) sums"
)
SQLITE_QUERY = QUERY.replace("md5(i::text)", "hex(i * 7919 % 100003)").replace("1000000", "2000000")
GO_BUILD = "GOCACHE=$PWD/cache CGO_ENABLED=0 go build -o busy"
POSTGRES = "$(ls -d /usr/lib/postgresql/*/bin | tail -n 1)"
AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"


@dataclass(frozen=True)
class Case:
    command: str  # For a shell to exec. It does its work in one process.
    min_whole: float = 99.5
    prepare: str = "true"
    package: str = ""  # From conda-forge.
    is_jit: bool = False
    has_truth: bool = True  # gdb can find it, unless the code is generated.
    has_assembly: bool = False  # So gdb's own unwinding is not to be trusted.


CASES = {
    "rustc": Case("$(rustc --print sysroot)/bin/rustc -O --emit=obj generic.rs"),
    "clang++": Case("clang++ -std=c++17 -O1 -c busy.cpp"),
    "g++": Case(
        "$(g++ -print-prog-name=cc1plus) -quiet -fpreprocessed -O1 busy.ii", prepare="g++ -E busy.cpp >busy.ii"
    ),
    "postgres": Case(
        f"{AS_NOBODY} {POSTGRES}/postgres --single -D data -c jit=off postgres <query",
        prepare=f"chmod a+rwx . .. && {AS_NOBODY} {POSTGRES}/initdb -N data && echo '{QUERY}' >query",
    ),
    "redis": Case(
        "redis-server --port 0 --unixsocket socket --appendonly yes --save ''",
        prepare="mkdir appendonlydir && python3 redis_log.py >appendonlydir/log && "
        "echo 'file log seq 1 type i' >appendonlydir/appendonly.aof.manifest",
    ),
    "x264": Case(
        "x264 --quiet --threads 1 --input-res 640x360 --preset slow -o /dev/null input",
        prepare="head -c 5M $(g++ -print-prog-name=cc1plus) >input",
        has_assembly=True,
    ),
    "openblas": Case("env OPENBLAS_NUM_THREADS=1 /usr/bin/python3 matrices.py", has_assembly=True),
    "openssl": Case("openssl prime $(cat prime)", prepare="python3 -c 'print(2**3217 - 1)' >prime", has_assembly=True),
    "luajit": Case("luajit -joff busy.lua", min_whole=98, has_assembly=True),
    "gofmt": Case(
        "./busy -l $(go env GOROOT)/src/cmd/compile/internal/ssa/", prepare=f"{GO_BUILD} cmd/gofmt", package="go-nocgo"
    ),
    "ripgrep": Case(r"rg -j1 -ic '\w{9}\s+\w{9}\s+\w{9}' /usr/include/ /usr/include/ /usr/include/"),
    "python3": Case("/usr/bin/python3 busy.py"),
    "sqlite3": Case(f"sqlite3 :memory: '{SQLITE_QUERY}'"),
    "musl": Case("./busy", prepare="musl-gcc -O2 -s -fno-asynchronous-unwind-tables busy.c -o busy", has_assembly=True),
    "go-stripped": Case("./busy", prepare=f"{GO_BUILD} -ldflags='-s -w' busy.go", package="go-nocgo", has_truth=False),
    "node": Case("node busy.js", min_whole=90, package="nodejs", is_jit=True),
    "java17": Case("java Busy", min_whole=90, prepare="javac Busy.java", package="openjdk=17", is_jit=True),
    "python3.12": Case("python3 busy.py", min_whole=99, package="python=3.12", is_jit=True),
    "python3.13": Case("python3 busy.py", min_whole=99, package="python=3.13", is_jit=True),
}


def install(package: str) -> Path:
    prefix = RUNTIMES / package.replace("=", "-")
    if not (prefix / "bin").is_dir():
        subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", package], check=True)
    return prefix / "bin"


class Bench:
    """A directory in which one case is ready to run."""

    def __init__(self, case: Case, folder: Path) -> None:
        shutil.copytree(PROGRAMS, folder, dirs_exist_ok=True)
        path = f"{install(case.package)}:{os.environ['PATH']}" if case.package else os.environ["PATH"]
        self.case, self.folder = case, folder
        self.environment = os.environ | {"PATH": path, "PERF_BUILDID_DIR": str(folder / "cache"), "DEBUGINFOD_URLS": ""}
        self.run(case.prepare)

    def run(self, command: str) -> str:
        return subprocess.check_output(
            command, shell=True, cwd=self.folder, env=self.environment, text=True, errors="replace", timeout=900
        )

    def measure(self, recorder: str) -> float:
        """Run the case under a recorder, and return the CPU time of the two together."""
        with subprocess.Popen(
            f"exec {recorder} {self.case.command}",
            shell=True,
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process:
            _, _, usage = os.wait4(process.pid, 0)
        return float(usage.ru_utime + usage.ru_stime)
