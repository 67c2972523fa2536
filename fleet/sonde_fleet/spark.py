"""The engine for many machines: Apache Spark."""

import atexit
import functools
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

from pyspark import StorageLevel  # type: ignore
from pyspark.errors import AnalysisException  # type: ignore
from pyspark.sql import SparkSession  # type: ignore
from pyspark.sql.functions import from_json  # type: ignore

from .recordings import Entry, FleetError, Settings, Source, damaged, export, list_folder
from .store import PARTITION_COLUMNS, RECORDING_COLUMNS, SAMPLE_COLUMNS, Ledger, Parameters, Row, local_path

FILES_PER_TASK = 16
LARGEST_FETCHED_FILE = 2**31 - 1  # What Spark can hold in one value.


def schema(columns: Mapping[str, str]) -> str:
    return ", ".join(f"`{column}` {kind}" for column, kind in columns.items())


def without_patterns(location: str) -> str:
    return re.sub(r"[*?\[\]{}\\]", r"\\\g<0>", location)


@functools.cache
def zipped_package() -> str:
    """For the executors, which may ask for it for as long as this process lives."""
    scratch, package = tempfile.mkdtemp(prefix="sonde-fleet-"), Path(__file__).parent
    atexit.register(shutil.rmtree, scratch)
    return shutil.make_archive(f"{scratch}/{package.name}", "zip", package.parent, package.name)


def export_lines(source: Source, settings: Settings) -> Iterator[tuple[str, bool, str]]:
    """Gives (path, is it a sample, JSON): a recording's entry, and then its rows."""
    with tempfile.TemporaryFile("w+") as rows:
        entry = export(source, settings, rows)
        yield entry.path, False, json.dumps(asdict(entry))
        rows.seek(0)
        if entry.status == "ok":
            yield from ((entry.path, True, row) for row in rows)


def export_fetched(content: bytes, source: Source, settings: Settings) -> Iterator[tuple[str, bool, str]]:
    with tempfile.NamedTemporaryFile() as copy:
        copy.write(content)
        copy.flush()
        # A recording without a wall clock is dated by its file.
        os.utime(copy.name, (source.entry.modified / 1000,) * 2)
        yield from export_lines(Source(copy.name, source.relative, source.entry), settings)


class Spark:
    def __init__(self, store: str, master: str, options: Mapping[str, str]) -> None:
        self.store = str(local_path(store) or store).rstrip("/")
        settings = {
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "ERROR",
            "spark.sql.parquet.compression.codec": "zstd",
        }
        if master.startswith("local"):
            settings["spark.driver.host"] = settings["spark.driver.bindAddress"] = "127.0.0.1"
        builder = SparkSession.builder.appName("sonde-fleet").master(master)
        self.session = builder.config(map={**settings, **options}).getOrCreate()
        self.table("samples", SAMPLE_COLUMNS | PARTITION_COLUMNS)
        self.table("recordings", RECORDING_COLUMNS)

    def read(self, reader: Any, location: str) -> Any:
        """None if there is nothing at the location."""
        try:
            return reader.load(without_patterns(location))
        except AnalysisException as error:
            if error.getCondition() != "PATH_NOT_FOUND":
                raise
            return None

    def table(self, name: str, columns: Mapping[str, str]) -> None:
        frame = self.read(self.session.read.format("parquet").schema(schema(columns)), f"{self.store}/{name}")
        if frame is None:
            frame = self.session.range(0).selectExpr(*(f"CAST(NULL AS {kind}) AS `{c}`" for c, kind in columns.items()))
        frame.createOrReplaceTempView(name)

    def query(self, sql: str, parameters: Parameters) -> Iterator[Row]:
        return (row.asDict() for row in self.session.sql(sql, args=dict(parameters)).collect())

    def export_folder(self, folder: Path, settings: Settings, ledger: Ledger) -> Any:
        """The executors read the files where they lie, so all must see the folder."""
        listed = list_folder(folder, settings)
        wanted = [each for each in listed if ledger.wants(each.entry.path, each.entry.size, each.entry.modified)]
        context = self.session.sparkContext
        tasks = min(len(wanted), max(context.defaultParallelism, len(wanted) // FILES_PER_TASK))
        return context.parallelize(wanted, max(tasks, 1)).flatMap(lambda source: export_lines(source, settings))

    def export_uri(self, settings: Settings, ledger: Ledger) -> Any:
        reader = self.session.read.format("binaryFile").option("recursiveFileLookup", True)
        files = self.read(reader, settings.source)
        if files is None:
            raise FleetError(f"cannot list {settings.source}: there is nothing there\n  name a folder of recordings")
        depth = len([part for part in settings.source.split("://", 1)[1].split("/")[1:] if part])
        wanted: dict[str, Source] = {}
        for uri, size, modified in files.selectExpr("path", "length", "unix_millis(modificationTime)").collect():
            relative = "/".join(re.sub(r"^[^:]*:(//[^/]*)?/", "", uri).split("/")[depth:])
            if settings.accepts(relative) and ledger.wants(uri, size, modified):
                wanted[uri] = Source(uri, relative, Entry(uri, size, modified))
        context = self.session.sparkContext
        oversized = [wanted.pop(uri).entry for uri in list(wanted) if wanted[uri].entry.size > LARGEST_FETCHED_FILE]
        refused = [damaged(entry, "Spark fetches no file of over 2 GB; put it in a folder") for entry in oversized]
        lines = context.parallelize([(entry.path, False, json.dumps(asdict(entry))) for entry in refused], 1)
        if not wanted:
            return lines
        fetched = self.session.read.format("binaryFile").load([without_patterns(uri) for uri in wanted])
        return lines + fetched.select("path", "content").rdd.flatMap(
            lambda file: export_fetched(file.content, wanted[file.path], settings)
        )

    def ingest(self, settings: Settings, ledger: Ledger) -> None:
        self.session.sparkContext.addPyFile(zipped_package())
        folder = local_path(settings.source)
        exported = self.export_folder(folder, settings, ledger) if folder else self.export_uri(settings, ledger)
        lines = self.session.createDataFrame(
            exported, "path STRING, is_sample BOOLEAN, json STRING", verifySchema=False
        )
        self.store_lines(lines.persist(StorageLevel.DISK_ONLY), ledger)
        lines.unpersist()

    def store_lines(self, lines: Any, ledger: Ledger) -> None:
        entries = [Entry(**json.loads(line.json)) for line in lines.where("NOT is_sample").select("json").collect()]
        fresh, news = ledger.admit(entries)
        if fresh:
            paths = self.session.createDataFrame([(entry.path,) for entry in fresh], "path STRING")
            rows = lines.where("is_sample").join(paths.hint("broadcast"), "path", "left_semi")
            rows = rows.select(from_json("json", schema(SAMPLE_COLUMNS | PARTITION_COLUMNS)).alias("row"))
            # No shuffle, so that each recording stays in one task, and so in one file.
            rows.select("row.*").write.partitionBy(*PARTITION_COLUMNS).parquet(f"{self.store}/samples", "append")
        if news:
            frame = self.session.createDataFrame([astuple(entry) for entry in news], schema(RECORDING_COLUMNS))
            frame.coalesce(1).write.parquet(f"{self.store}/recordings", "append")
