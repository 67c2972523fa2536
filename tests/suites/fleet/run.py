#!/usr/bin/env python3
"""Makes 200 recordings of two versions of a program, and takes them through fleet/ in DuckDB and in Spark.

Spark is a real master with two workers, all on 127.0.0.1. Every figure is checked against `sonde report`.
PROFILER names the program under test.
"""

import argparse
import importlib
import io
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
FLEET = HERE.parents[2] / "fleet"
TOOLS = Path(os.environ.get("SONDE_FLEET_DIR", "/var/tmp/sonde-fleet")) / "bin"
SONDE = os.path.abspath(os.environ.get("PROFILER", "build/sonde"))
ODD_SERVICE = 'it\'s "a" :service; DROP TABLE x -- 100% é [1]*=\\'
SERVICES = ["007", ODD_SERVICE]
VERSIONS = {"1.0": 1, "1.10": 5}  # How much work `parse` does in each.
RECORDINGS = 200


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=1800)
    if done.returncode != 0:
        sys.exit(f"FAIL: {command} ended with {done.returncode}:\n{done.stderr[-6000:]}")
    return done.stdout


def check(what: str, found: Any, wanted: Any) -> None:
    if found != wanted:
        sys.exit(f"FAIL: {what}:\n  found  {found}\n  wanted {wanted}")
    print(f"ok: {what}", flush=True)


class Fleet:
    """The recordings, and what sonde itself says of them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.source = folder / "in [x]"
        self.samples: Counter[tuple[str, str, str]] = Counter()  # By service, version and function.
        self.periods: Counter[tuple[str, str, str]] = Counter()
        for version, work in VERSIONS.items():
            run("cc", "-O0", f"-DWORK={work}", HERE / "service.c", "-o", folder / version)
        self.counting = threading.Lock()
        with ThreadPoolExecutor(4) as pool:
            sides = [(SERVICES[n % 2], list(VERSIONS)[n // 2 % 2], n) for n in range(RECORDINGS - 1)]
            files = list(pool.map(lambda side: self.record(*side), sides))
        archived = self.record(SERVICES[0], "1.0", RECORDINGS)
        run(SONDE, "archive", "-i", archived, "-o", archived.with_suffix(".tar.zst"))
        archived.unlink()
        shutil.copy(files[0], files[0].with_name("copy.data"))
        self.damaged = [files[0].with_name(name) for name in ("cut.data", "text.data")]
        self.damaged[0].write_bytes(files[0].read_bytes()[: files[0].stat().st_size // 3])
        self.damaged[1].write_text("not a recording\n" * 20)

    def record(self, service: str, version: str, number: int) -> Path:
        file = self.source / service / version / f"{number}.data"
        file.parent.mkdir(parents=True, exist_ok=True)
        run(SONDE, "record", "-N", "-e", "cpu-clock:u", "--call-graph", "fp", "-o", file, self.folder / version)
        table = run(SONDE, "report", "-i", file, "-q", "-g", "none", "--no-children", "-F", "sample,period,sym")
        for samples, period, function in re.findall(r"^ *(\d+) +(\d+) +\[.\] (.*?) *$", table, re.MULTILINE):
            with self.counting:
                self.samples[service, version, function] += int(samples)
                self.periods[service, version, function] += int(period)
        return file

    def totals(self) -> dict[tuple[str, str], tuple[int, int]]:
        def total(counter: Counter[tuple[str, str, str]], side: tuple[str, str]) -> int:
            return sum(value for key, value in counter.items() if key[:2] == side)

        return {key[:2]: (total(self.samples, key[:2]), total(self.periods, key[:2])) for key in self.samples}


class Store:
    def __init__(self, name: str, path: Path, *engine: str) -> None:
        self.name, self.path, self.engine = name, path, engine

    def command(self, *words: str) -> str:
        """Spark is slow to start, so only the command that makes a store has a process and a session of its own."""
        if not self.engine or (self.name and not self.path.exists()):
            return run(FLEET / "sonde-fleet", *words, *self.engine)
        with redirect_stdout(io.StringIO()) as printed:
            if importlib.import_module("sonde_fleet.cli").main([*words, *self.engine]) != 0:
                sys.exit(f"FAIL: {words}")
        return printed.getvalue()

    def ingest(self, source: str | Path, *options: str) -> str:
        return self.command("ingest", str(source), str(self.path), "--sonde", SONDE, *options)

    def text(self, query: str, *options: str) -> str:
        return self.command(query, str(self.path), *options)

    def rows(self, query: str, *options: str) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.text(query, *options, "--json").splitlines()]

    def totals(self) -> dict[tuple[str, str], tuple[int, int]]:
        return {(row["service"], row["version"]): (row["samples"], row["period"]) for row in self.rows("totals")}

    def files(self) -> list[Path]:
        return sorted(self.path.rglob("*.parquet"))


def check_ingestion(fleet: Fleet, store: Store) -> None:
    said = store.ingest(fleet.source)
    summary = f"{RECORDINGS} added ({fleet.samples.total()} samples), 1 already there, 2 damaged"
    check(f"{store.name}: {summary}", said.splitlines()[-1], summary)
    listed = re.findall(r"^damaged: (.*?\.data): ", said, re.MULTILINE)
    check(f"{store.name}: the damaged files are listed", listed, list(map(str, fleet.damaged)))
    layout = re.compile(r"recordings/[^/]*|samples/day=\d{4}-\d\d-\d\d/service=[^/]*/[^/]*")
    files = store.files()
    strays = [file for file in files if not layout.fullmatch(str(file.relative_to(store.path)))]
    check(f"{store.name}: partitioned by day and service", strays, [])
    summary = f"0 added (0 samples), {RECORDINGS + 1} already there, 2 damaged"
    check(f"{store.name}: a rerun says {summary}", store.ingest(fleet.source).splitlines()[-1], summary)
    check(f"{store.name}: a rerun writes nothing", store.files(), files)


def check_queries(fleet: Fleet, store: Store) -> None:
    check(f"{store.name}: totals equal sonde's", store.totals(), fleet.totals())
    side = ("--service", ODD_SERVICE, "--version", "1.10")
    top = {row["function"]: row for row in store.rows("top", *side, "-n", "1000")}
    wanted = {name: fleet.periods[ODD_SERVICE, "1.10", name] for name in ("parse", "render")}
    check(f"{store.name}: top equals sonde's", {name: row["period"] for name, row in list(top.items())[:2]}, wanted)
    check(f"{store.name}: a recursive caller counts once", 80 < top["serve"]["children"] <= 100, True)
    change = {row["function"]: row for row in store.rows("change", "1.0", "1.10", "--service", "007")}["parse"]
    found = (change["old_period"], change["new_period"], change["delta"] > 15, change["noise"])
    periods = [fleet.periods["007", version, "parse"] for version in VERSIONS]
    check(f"{store.name}: the change is found", found, (*periods, True, False))
    check(f"{store.name}: folded stacks hold every period", folded_weight(store.text("folded")), fleet.periods.total())


def folded_weight(text: str) -> int:
    return sum(int(line.rsplit(" ", 1)[1]) for line in text.splitlines())


def check_flame(fleet: Fleet, store: Store) -> None:
    folded, drawn = fleet.folder / "stacks.folded", fleet.folder / "drawn.folded"
    folded.write_text(store.text("folded"))
    run(SONDE, "flame", "-i", folded, "-o", drawn)
    check("sonde flame reads every folded stack", folded_weight(drawn.read_text()), fleet.periods.total())


def check_recovery(fleet: Fleet, store: Store) -> None:
    check(
        "the damaged files can be asked for",
        [row["path"] for row in store.rows("damaged")],
        list(map(str, fleet.damaged)),
    )
    check("text is never SQL", store.rows("totals", "--service", "x' OR ''='"), [])
    check(
        "days select",
        (store.rows("totals", "--until", "2001-01-01"), len(store.rows("totals", "--since", "2001-01-01"))),
        ([], 4),
    )
    shutil.rmtree(store.path / "recordings")
    store.ingest(fleet.source, "--pattern", "1?.data")
    check("a run that was killed between its two tables leaves no duplicates", store.totals(), fleet.totals())
    fleet.record("007", "1.0", RECORDINGS + 1).rename(fleet.damaged[0])
    store.ingest(fleet.source, "--pattern", "*t.data")
    check("a mended file is added", store.totals(), fleet.totals())
    check("and is no longer listed", [row["path"] for row in store.rows("damaged")], [str(fleet.damaged[1])])


def check_unlike_events(folder: Path) -> None:
    """The files hold their rows ready made, with each kind of CPU under its own name, as some stores have them."""
    exporter = folder / "exporter"
    exporter.write_text('#!/bin/sh\nfor last; do :; done; cat "$last"\n')
    exporter.chmod(0o755)
    versions = {
        "hybrid": [("cpu_atom/cycles/P", "small", 10), ("cpu_core/cycles/P", "big", 30)],
        "plain": [("cycles:P", "small", 20), ("cycles:P", "big", 20)],
        "user": [("cycles:Pu", "big", 20)],
    }
    for version, rows in versions.items():
        file = folder / "unlike" / "api" / version / "rows"
        file.parent.mkdir(parents=True)
        common = {"time": 0, "host": "h", "unit": "count", "comm": "api", "pid": 1, "tid": 1}
        lines = (
            common | {"event": event, "samples": count, "period": count, "stack": [{"function": name, "dso": "api"}]}
            for event, name, count in rows
        )
        file.write_text("".join(json.dumps(line) + "\n" for line in lines))
    store = Store("DuckDB", folder / "unlike store")
    store.command("ingest", str(folder / "unlike"), str(store.path), "--sonde", str(exporter))
    shares = {row["function"]: row["self"] for row in store.rows("top", "--version", "hybrid")}
    check("both kinds of CPU are in top", shares, {"big": 75, "small": 25})
    deltas = {row["function"]: row["delta"] for row in store.rows("change", "hybrid", "plain")}
    check("a hybrid machine is compared with a plain one", deltas, {"big": -25, "small": 25})
    words: list[str | Path] = [FLEET / "sonde-fleet", "change", store.path, "plain", "user"]
    said = subprocess.run(words, capture_output=True, text=True).stderr
    check("all code is not compared with user code", "not measured alike" in said, True)


def check_released_stores(folder: Path) -> None:
    for packed in sorted(HERE.parents[1].glob("released/version-*/fleet-store.tar.gz")):
        unpacked = folder / packed.parent.name
        shutil.unpack_archive(packed, unpacked)
        wanted = [json.loads(line) for line in (packed.parent / "expected/fleet-top.jsonl").read_text().splitlines()]
        check(f"the store of {packed.parent.name} opens", Store("DuckDB", unpacked / "store").rows("top"), wanted)


def free_port() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


@contextmanager
def daemon(role: str, log: Path, ready: str, *arguments: str) -> Iterator[None]:
    # A master and a worker cannot do without their status pages, so those are on loopback too.
    command = [str(TOOLS / "spark-class"), f"org.apache.spark.deploy.{role.lower()}.{role}", "--host", "127.0.0.1"]
    with open(log, "w") as output:
        process = subprocess.Popen(
            [*command, "--webui-port", "0", *arguments], stdout=output, stderr=output, start_new_session=True
        )
    try:
        deadline = time.monotonic() + 600
        while ready not in log.read_text():
            if process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"FAIL: Spark's {role} did not start:\n{log.read_text()}")
            time.sleep(0.5)
        yield
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGTERM)
        process.wait()


@contextmanager
def cluster(folder: Path) -> Iterator[list[str]]:
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_PUBLIC_DNS="127.0.0.1",
        SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false",
        SPARK_LOCAL_DIRS=str(folder),
        PYSPARK_PYTHON=str(TOOLS / "python"),
        JAVA_TOOL_OPTIONS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # Short jobs start sooner.
        LC_ALL="C.UTF-8",
    )
    port = free_port()
    master = f"spark://127.0.0.1:{port}"
    with ExitStack() as running:
        running.enter_context(daemon("Master", folder / "master.log", "elected leader", "--port", port))
        for name in ("worker1", "worker2"):
            arguments = ["--cores", "1", "--memory", "1g", "--work-dir", str(folder / name), master]
            running.enter_context(daemon("Worker", folder / f"{name}.log", "Successfully registered", *arguments))
        settings = [
            "spark.driver.host=127.0.0.1",
            "spark.sql.shuffle.partitions=2",
            "spark.scheduler.minRegisteredResourcesRatio=1",
            "spark.cores.max=2",
            # Hadoop's viewfs gives a folder a URI, so that its files are fetched as they would be from HDFS or S3.
            f"spark.hadoop.fs.viewfs.mounttable.fleet.link./in={(folder / 'mounted').as_uri()}",
        ]
        yield ["--spark", master, *(f"--conf={setting}" for setting in settings)]


def check_spark(fleet: Fleet, duck_store: Path) -> None:
    for service, name in zip(SERVICES, ("007", "a [b] 100% é"), strict=True):  # Hadoop allows no colon.
        shutil.copytree(fleet.source / service, fleet.folder / "mounted" / name)
    with cluster(fleet.folder) as engine:
        store = Store("Spark", fleet.folder / "spark [store]", *engine)
        check_ingestion(fleet, store)
        logs = [sorted((fleet.folder / name).glob("app-*/*/stderr"))[0] for name in ("worker1", "worker2")]
        has_exported = [
            any(log.parent.glob("sonde_fleet.zip")) for log in logs
        ]  # Fetched for an executor's first task.
        check("Spark: both workers ran tasks", has_exported, [True, True])
        check_queries(fleet, store)
        check("Spark reads DuckDB's store", Store("", duck_store, *engine).totals(), fleet.totals())
        check("DuckDB reads Spark's store", Store("", store.path).totals(), fleet.totals())

        fetched, direct = Store("", fleet.folder / "fetched", *engine), Store("", fleet.folder / "direct")
        fetched.ingest("viewfs://fleet/in", "--pattern", "1?.data")
        direct.ingest(fleet.folder / "mounted", "--pattern", "1?.data")
        found = Store("", fetched.path).totals()
        check("Spark: a URI gives what its folder does", (len(found), found), (4, direct.totals()))
        importlib.import_module("pyspark.sql").SparkSession.active().stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-spark", action="store_true", help="check only DuckDB")
    options = parser.parse_args()
    run(FLEET / "install", *([] if options.no_spark else ["spark"]))
    if not options.no_spark and Path(sys.executable).parent != TOOLS:
        os.execv(TOOLS / "python", [str(TOOLS / "python"), *sys.argv])
    sys.path.insert(0, str(FLEET))
    with tempfile.TemporaryDirectory(prefix="sonde-fleet-test-") as folder:
        os.environ["PERF_BUILDID_DIR"] = f"{folder}/cache"
        fleet = Fleet(Path(folder))
        store = Store("DuckDB", fleet.folder / "duck [store]")
        check_ingestion(fleet, store)
        check_queries(fleet, store)
        if not options.no_spark:
            check_spark(fleet, store.path)
        check_recovery(fleet, store)
        check_flame(fleet, store)
        check_unlike_events(fleet.folder)
        check_released_stores(fleet.folder)
    print("all passed")


if __name__ == "__main__":
    main()
