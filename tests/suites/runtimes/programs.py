"""The programs of the runtimes suite, and how one is started."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
PREFIXES = Path(os.environ.get("SONDE_SUITE_DIR", "/var/tmp/sonde-suites"))


@dataclass(frozen=True)
class Program:
    """It prints "ready". `command` takes the arguments of the programs called "alternate", if it is one of them."""

    dso: str
    command: str
    packages: str = ""  # From conda-forge. With none, the runtime is the system's.
    prepare: str = ":"
    target: str = ""  # The name of the processes to profile, if not the first.

    def alternates(self) -> bool:
        return "lternate" in self.command


PYTHON = "python3 alternate.py"
JAVA = "java -cp . Alternate"
JAVAC = "javac Alternate.java"
# A class that takes a while to compile.
BIG_CLASS = """(echo 'import java.util.*; import java.util.stream.*; class Big {'; for n in $(seq 400); do
  echo "Map<String, List<Integer>> m$n(List<Integer> l) {"
  echo "return l.stream().collect(Collectors.groupingBy(i -> \\"\\" + i % $n)); }"
done; echo '}') >Big.java; javac Compiling.java"""

PROGRAMS = {
    **{f"Python 3.{n}": Program("[python]", PYTHON, f"python=3.{n}") for n in (9, 10)},
    "Python 3.11, stripped": Program("[python]", f"/usr/bin/{PYTHON}"),
    **{f"Python 3.{n}": Program("[python]", PYTHON, f"python=3.{n}") for n in (12, 13, 14)},
    "Java 17": Program("[java]", JAVA, prepare=JAVAC),
    **{f"Java {n}": Program("[java]", JAVA, f"openjdk={n}", JAVAC) for n in (21, 25)},
    **{f"Node {n}": Program("[javascript]", "node alternate.js", f"nodejs={n}") for n in (20, 22, 24)},
    "Ruby 3.1, stripped": Program("[ruby]", "ruby alternate.rb"),
    "Ruby 4.0": Program("[ruby]", "ruby alternate.rb", "ruby=4.0"),
    "PHP 8.2, stripped": Program("[php]", "php alternate.php"),
    "PHP 8.5": Program("[php]", "php alternate.php", "php=8.5"),
    "Flask, NumPy, gunicorn": Program(
        "[python]",
        "gunicorn -w 2 -b unix:socket service:app & exec python3 service.py socket",
        "python=3.12 flask gunicorn numpy",
        target="gunicorn",
    ),
    "javac": Program("[java]", "java -cp . Compiling Big.java", prepare=BIG_CLASS),
    "Spark": Program("[java]", "python3 querying.py", "pyspark", target="java"),
    "TypeScript": Program(
        "[javascript]", "node compiling.js ./node_modules/typescript", "nodejs=22", "npm install --silent typescript@5"
    ),
}


def install(packages: str) -> Path:
    prefix = PREFIXES / packages.replace("=", "-").replace(" ", "+")
    if not (prefix / "bin").is_dir():
        subprocess.check_call(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages.split()])
    return prefix / "bin"


class Stage:
    """A folder in which one program is ready to run."""

    def __init__(self, program: Program, folder: Path) -> None:
        for source in (HERE / "programs", HERE.parents[1] / "programs/runtimes"):
            shutil.copytree(source, folder, dirs_exist_ok=True)
        path = f"{install(program.packages)}:{os.environ['PATH']}" if program.packages else os.environ["PATH"]
        self.program, self.folder = program, folder
        self.environment = os.environ | {
            "PATH": path,
            "PERF_BUILDID_DIR": str(folder / "cache"),
            "DEBUGINFOD_URLS": "",
            "OPENBLAS_NUM_THREADS": "1",
            "SPARK_LOCAL_IP": "127.0.0.1",
        }
        subprocess.run(program.prepare, shell=True, cwd=folder, env=self.environment, check=True, timeout=900)

    def start(self, command: str, log: str) -> subprocess.Popen[bytes]:
        with (self.folder / log).open("wb") as out:
            return subprocess.Popen(
                command if "&" in command else f"exec {command}",
                shell=True,
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
                start_new_session=True,
            )

    @contextmanager
    def running(self, arguments: str = "") -> Iterator[subprocess.Popen[bytes]]:
        """Once the program is ready."""
        process = self.start(f"{self.program.command} {arguments}", "program.log")
        try:
            while "ready" not in (said := (self.folder / "program.log").read_text()):
                if process.poll() is not None:
                    raise RuntimeError(f"the program ended early:\n{said}")
                time.sleep(0.005)
            yield process
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def target_of(self, process: subprocess.Popen[bytes]) -> str:
        if not self.program.target:
            return str(process.pid)
        return subprocess.check_output(["pgrep", "-d,", "-s", str(process.pid), self.program.target], text=True).strip()
