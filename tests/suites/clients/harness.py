"""What the checks of this folder share: the programs under comparison, a scratch folder, and the tally."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
PROGRAMS = ROOT / "tests/programs"
TOOLS = Path(os.environ.get("SONDE_SUITE_DIR", "/var/tmp/sonde-suites"))

Check = Callable[[], str]


class MismatchError(Exception):
    """A program failed, or its answer was not the expected one."""


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise MismatchError(otherwise)


def attempt(script: str) -> subprocess.CompletedProcess[str]:
    """Run a bash script. $SONDE, $NEW_PERF and $OLD_PERF are the three profilers, and `as_perf` links one as perf."""
    prelude = 'set -eo pipefail; as_perf() { ln -sfn "$1" bin/perf; }; PATH=$PWD/bin:$PATH\n'
    return subprocess.run(
        ["bash", "-c", prelude + script],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=300,
        check=False,
    )


def shell(script: str) -> str:
    done = attempt(script)
    require(done.returncode == 0, f"`{script}` ended with {done.returncode}: {done.stderr.strip()[-300:]}")
    return done.stdout


def conda_program(package: str) -> Path:
    program = TOOLS / package / "bin" / package
    if not program.exists():
        subprocess.check_call(["micromamba", "create", "-qy", "-p", TOOLS / package, "-c", "conda-forge", package])
    return program


@contextmanager
def scratch() -> Iterator[None]:
    """Work in an empty folder that is also HOME, with ./split built: a program whose hot function is `heavy`."""
    if "PROFILER" not in os.environ:
        sys.exit("Set PROFILER to the program under test.")
    os.environ["SONDE"] = str(Path(os.environ["PROFILER"]).resolve())
    os.environ["NEW_PERF"] = subprocess.check_output([ROOT / "scripts/newest-perf"], text=True).strip()
    os.environ["OLD_PERF"] = "/usr/bin/perf"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(HOME=folder, LC_ALL="C", DEBUGINFOD_URLS="", PROGRAMS=str(PROGRAMS))
        shell("mkdir bin; cc -O2 -g -fno-omit-frame-pointer -no-pie -Wl,-q $PROGRAMS/known_split.c -o split")
        yield


def run_checks(checks: Mapping[str, Check], patterns: list[str]) -> int:
    chosen = [name for name in checks if not patterns or any(pattern in name for pattern in patterns)]
    failures = 0
    for name in chosen:
        try:
            print(f"ok      {name}: {checks[name]()}", flush=True)
        except (MismatchError, subprocess.TimeoutExpired) as problem:
            print(f"FAILED  {name}: {problem}", flush=True)
            failures += 1
    print(f"{len(chosen) - failures} of {len(chosen)} passed")
    return 1 if failures or not chosen else 0
