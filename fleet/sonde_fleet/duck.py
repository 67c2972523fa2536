"""The engine for one machine: DuckDB's command-line program."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from .recordings import Entry, FleetError, Settings, Source, export, list_folder
from .store import PARTITION_COLUMNS, RECORDING_COLUMNS, SAMPLE_COLUMNS, TOOLS, Ledger, Parameters, Row, require_local

BATCH_FILES = 256  # Bounds the scratch space, and what a killed run loses.


def literal(value: str | int | None) -> str:
    """The program takes no bound values, so text goes in as hexadecimal, of which nothing can be read as SQL."""
    if isinstance(value, str):
        return f"decode(unhex('{value.encode().hex()}'))"
    return "CAST(NULL AS STRING)" if value is None else str(value)


def type_name(kind: str) -> str:
    return "STRING[]" if kind == "ARRAY<STRING>" else kind


def folder_name(column: str, value: str) -> str:
    """As Spark writes and reads it: special ASCII characters are escaped, and no others."""
    return column + "=" + re.sub(r"""[\x00-\x1f"#%'*/:=?\\\x7f{\[\]^]""", lambda c: f"%{ord(c[0]):02X}", value)


class DuckDb:
    def __init__(self, store: str) -> None:
        self.store = require_local(store)
        program = shutil.which("duckdb", path=f"{TOOLS}:{os.environ.get('PATH', '')}")
        if program is None:
            raise FleetError("DuckDB is not installed\n  run fleet/install")
        self.program = program

    def run(self, sql: str, folder: Path) -> None:
        """Paths in the SQL are relative and of our own making, so that none of the user's is taken for a pattern."""
        command = [self.program, "-init", os.devnull, "-batch", "-bail"]
        done = subprocess.run(command, input=sql, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode != 0:
            raise FleetError(f"DuckDB failed on {self.store}: {done.stderr.strip()}")

    def view(self, name: str, columns: Mapping[str, str], files: str, select: str) -> str:
        if next(self.store.glob(files), None) is None:
            empty = ", ".join(f'CAST(NULL AS {type_name(kind)}) AS "{column}"' for column, kind in columns.items())
            select = f"SELECT {empty} WHERE false"
        return f"CREATE VIEW {name} AS {select};"

    def query(self, sql: str, parameters: Parameters) -> Iterator[Row]:
        samples, recordings = "samples/day=*/service=*/*.parquet", "recordings/*.parquet"
        views = self.view(
            "samples",
            SAMPLE_COLUMNS | PARTITION_COLUMNS,
            samples,
            # DuckDB takes a folder named service=NULL for no value.
            "SELECT * REPLACE (coalesce(service, 'NULL') AS service) "
            f"FROM read_parquet('store/{samples}', hive_types = {{'day': STRING, 'service': STRING}})",
        ) + self.view("recordings", RECORDING_COLUMNS, recordings, f"FROM read_parquet('store/{recordings}')")
        bound = re.sub(r":(\w+)", lambda name: literal(parameters[name[1]]), sql)
        with tempfile.TemporaryDirectory(prefix="sonde-fleet-") as scratch:
            Path(scratch, "store").symlink_to(self.store)
            self.run(f"CREATE MACRO explode(x) AS unnest(x); {views} COPY ({bound}\n) TO 'rows.json';", Path(scratch))
            with open(Path(scratch, "rows.json"), "rb") as rows:
                yield from map(json.loads, rows)

    def ingest(self, settings: Settings, ledger: Ledger) -> None:
        listed = sorted(list_folder(require_local(settings.source), settings), key=lambda source: source.relative)
        wanted = [each for each in listed if ledger.wants(each.entry.path, each.entry.size, each.entry.modified)]
        for leftover in self.store.glob("_draft-*"):
            shutil.rmtree(leftover)
        for start in range(0, len(wanted), BATCH_FILES):
            # In the store, so that a finished file can be renamed into place.
            with tempfile.TemporaryDirectory(prefix="_draft-", dir=self.store) as scratch:
                self.ingest_batch(wanted[start : start + BATCH_FILES], settings, ledger, Path(scratch))

    def ingest_batch(self, sources: list[Source], settings: Settings, ledger: Ledger, scratch: Path) -> None:
        files = {source.entry.path: f"{number}.json" for number, source in enumerate(sources)}

        def export_one(source: Source) -> Entry:
            with open(scratch / files[source.entry.path], "w") as rows:
                return export(source, settings, rows)

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            fresh, news = ledger.admit(list(pool.map(export_one, sources)))

        partitions: dict[Path, list[str]] = defaultdict(list)
        for entry in fresh:
            with open(scratch / files[entry.path]) as rows:
                first = json.loads(rows.readline())
            folder = Path("samples", *(folder_name(column, first[column]) for column in PARTITION_COLUMNS))
            partitions[folder].append(files[entry.path])
        outputs = [(folder, inputs, SAMPLE_COLUMNS) for folder, inputs in partitions.items()]
        if news:
            (scratch / "news.json").write_text("".join(json.dumps(asdict(entry)) + "\n" for entry in news))
            outputs.append((Path("recordings"), ["news.json"], RECORDING_COLUMNS))

        statements = []
        for number, (_, inputs, columns) in enumerate(outputs):
            types = {column: type_name(kind) for column, kind in columns.items()}
            read = f"read_json({inputs}, format = 'newline_delimited', columns = {types})"
            statements.append(f"COPY (FROM {read}) TO '{number}.parquet' (COMPRESSION zstd);")
        self.run("\n".join(statements), scratch)
        for number, (folder, _, _) in enumerate(outputs):
            (self.store / folder).mkdir(parents=True, exist_ok=True)
            (scratch / f"{number}.parquet").rename(self.store / folder / f"part-{uuid.uuid4()}.parquet")
