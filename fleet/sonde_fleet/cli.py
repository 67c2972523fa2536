"""The command line of sonde-fleet."""

import argparse
import fcntl
import importlib.util
import json
import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from .duck import DuckDb
from .queries import choose_event, folded_lines, printable, run_query, table_lines
from .recordings import FleetError, Settings, as_text
from .store import TOOLS, Engine, Ledger, local_path


def day(text: str) -> str:
    return date.fromisoformat(text.strip()).isoformat()


def count(text: str) -> int:
    if not 0 < int(text) < 2**31:
        raise ValueError(text)
    return int(text)


def setting(text: str) -> tuple[str, str]:
    key, value = text.split("=", 1)
    return key.strip(), value.strip()


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sonde-fleet", description="Profiles of many machines, in Parquet.")
    commands = parser.add_subparsers(dest="command", required=True)

    def add(name: str, summary: str, *operands: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        for operand in operands:
            command.add_argument(operand, metavar=operand.upper())
        command.add_argument("--spark", metavar="MASTER", help="run in Spark: local, local[4], spark://HOST:7077, ...")
        command.add_argument("--conf", metavar="KEY=VALUE", type=setting, action="append", help="a setting for Spark")
        return command

    ingest = add("ingest", "Add the new recordings and archives of a folder or URI", "source", "store")
    ingest.add_argument("--service", type=as_text, help="of all files; else their first folder names it")
    ingest.add_argument("--version", type=as_text, help="of all files; else their next folder names it")
    ingest.add_argument("--pattern", default="*", help="read only files with such a name")
    ingest.add_argument("--sonde", metavar="PROGRAM", help="where sonde is, on each machine that exports")
    ingest.add_argument("--timeout", type=count, default=600, metavar="SECONDS", help="for each file; 600 by default")

    queries = {
        "totals": add("totals", "Sum the samples of each service, version and event", "store"),
        "top": add("top", "List the functions that took the most", "store"),
        "change": add("change", "List the functions whose share changed between two versions", "store", "old", "new"),
        "folded": add("folded", "Print folded stacks, for sonde flame", "store"),
        "damaged": add("damaged", "List the files that could not be read, and why", "store"),
    }
    for name, command in queries.items():
        command.add_argument("--json", action="store_true", help="print a JSON object for each row")
        if name in ("top", "change"):
            command.add_argument("-n", "--limit", type=count, default=20, help="the number of rows; 20 by default")
        if name == "damaged":
            continue
        for column in ["service", "host", "event"] + (["version"] if name != "change" else []):
            command.add_argument(f"--{column}", type=as_text, help=f"only this {column}")
        command.add_argument("--since", type=day, metavar="DAY", help="the first day, as 2026-03-01, in UTC")
        command.add_argument("--until", type=day, metavar="DAY", help="the last day")
    return parser


def open_engine(options: argparse.Namespace) -> Engine:
    if not options.spark:
        if options.conf:
            raise FleetError("--conf is for Spark\n  add --spark MASTER")
        return DuckDb(options.store)
    if importlib.util.find_spec("pyspark") is None:
        if not (TOOLS / "spark-class").exists() or Path(sys.executable).parent == TOOLS:
            raise FleetError("Spark is not installed\n  run fleet/install spark")
        os.execv(TOOLS / "python", [str(TOOLS / "python"), *sys.argv])
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ["LC_ALL"] = "C.UTF-8"  # Java spells file names by the locale.
    from .spark import Spark

    return Spark(options.store, options.spark, dict(options.conf or []))


def find_sonde(named: str | None) -> str:
    if named:
        return os.path.abspath(named) if "/" in named else named
    built = Path(__file__).resolve().parents[2] / "build"
    if found := shutil.which("sonde", path=f"{os.environ.get('PATH', '')}:{built}"):
        return os.path.abspath(found)
    raise FleetError("cannot find sonde in PATH\n  name the program with --sonde")


@contextmanager
def sole_writer(store: Path | None) -> Iterator[None]:
    """Two runs at once would each store what neither found there. Only a folder can be locked."""
    if store is None:
        yield
        return
    store.mkdir(parents=True, exist_ok=True)
    with open(store / "_lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FleetError(f"another run is adding to {store}\n  wait for it to end") from None
        yield


def ingest(options: argparse.Namespace) -> None:
    source, store = local_path(options.source), local_path(options.store)
    if source and not source.is_dir():
        raise FleetError(f"{options.source} is not a folder\n  name the folder that holds the recordings")
    if source and store and store.resolve().is_relative_to(source.resolve()):
        raise FleetError(f"the store {options.store} is inside {options.source}\n  put it elsewhere")
    sonde = find_sonde(options.sonde)
    settings = Settings(options.source, sonde, options.pattern, options.timeout, options.service, options.version)
    with sole_writer(store):
        engine = open_engine(options)
        ledger = Ledger(engine)
        known = set(ledger.stored)
        engine.ingest(settings, ledger)
    for entry in ledger.results:
        if entry.status == "damaged":
            print(printable(f"damaged: {entry.path}: {entry.message}"))
    added = [entry for entry in ledger.results if entry.status == "ok" and entry.recording not in known]
    damaged = Counter(entry.status for entry in ledger.results)["damaged"]
    there = ledger.unchanged + len(ledger.results) - len(added) - damaged
    samples = sum(entry.samples for entry in added)
    print(f"{len(added)} added ({samples} samples), {there} already there, {damaged} damaged")


def answer(options: argparse.Namespace) -> None:
    store = local_path(options.store)
    if store and not (store / "recordings").is_dir() and not (store / "samples").is_dir():
        raise FleetError(f"{options.store} is not a store\n  make one with 'sonde-fleet ingest SOURCE STORE'")
    engine = open_engine(options)
    names = ("service", "version", "host", "event", "since", "until", "limit", "old", "new")
    parameters = {name: getattr(options, name, None) for name in names}
    if options.command not in ("totals", "damaged"):
        versions = [options.old, options.new] if options.command == "change" else []
        parameters["event"] = choose_event(engine, parameters, versions)
    rows = run_query(engine, options.command, parameters)
    lines: Iterator[str]
    if options.json:
        lines = map(json.dumps, rows)
    else:
        lines = folded_lines(rows) if options.command == "folded" else table_lines(list(rows))
    sys.stdout.writelines(line + "\n" for line in lines)
    sys.stdout.flush()


def main(words: list[str] | None = None) -> int:
    options = make_parser().parse_args(words)
    try:
        (ingest if options.command == "ingest" else answer)(options)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # So that Python's last flush says nothing.
    except (FleetError, OSError) as error:
        print("sonde-fleet: " + "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        return 1
    except Exception as error:
        if not type(error).__module__.startswith(("pyspark", "py4j")):
            raise
        # Spark's own log, above, has the stacks.
        causes = re.findall(r"^(?:: |Caused by: |\S*FleetError: )(.*)", str(error), re.MULTILINE) or [str(error)]
        print(printable("sonde-fleet: Spark failed: " + "; ".join(dict.fromkeys(causes))), file=sys.stderr)
        return 1
    return 0
