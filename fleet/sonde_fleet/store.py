"""The store's two tables, and what an engine must do with them.

samples/day=DAY/service=SERVICE/ has a row for each distinct stack of each thread of each recording.
recordings/ has a row for each time that something new was learnt about a file.

All rows of a recording lie in one Parquet file, which appears at once, and `samples` is written first and is itself
asked what it holds. So a run that is killed at any point leaves each recording wholly in or wholly out.
"""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

from .recordings import Entry, FleetError, Settings

Row = dict[str, Any]
Parameters = Mapping[str, str | int | None]

TOOLS = Path(os.environ.get("SONDE_FLEET_DIR", "/var/tmp/sonde-fleet")) / "bin"

PARTITION_COLUMNS = {"day": "STRING", "service": "STRING"}
SAMPLE_COLUMNS = {
    "recording": "STRING",
    "version": "STRING",
    "host": "STRING",
    "time": "BIGINT",
    "event": "STRING",
    "unit": "STRING",
    "comm": "STRING",
    "pid": "BIGINT",
    "tid": "BIGINT",
    "samples": "BIGINT",
    "period": "BIGINT",
    "function": "STRING",
    "dso": "STRING",
    "stack": "ARRAY<STRING>",
}
RECORDING_COLUMNS = {
    "path": "STRING",
    "size": "BIGINT",
    "modified": "BIGINT",
    "recording": "STRING",
    "status": "STRING",
    "samples": "BIGINT",
    "message": "STRING",
    "seen": "BIGINT",
}


class Engine(Protocol):
    def query(self, sql: str, parameters: Parameters) -> Iterator[Row]:
        """Runs SQL on the views `samples` and `recordings`. Each :name in it is a value, and never SQL."""

    def ingest(self, settings: Settings, ledger: "Ledger") -> None:
        """Exports the files that the ledger wants, and stores what it admits."""


class Ledger:
    """Decides, for one run, which files to read and which of them to store."""

    def __init__(self, engine: Engine) -> None:
        self.last = {row["path"]: Entry(**row) for row in engine.query("SELECT * FROM recordings ORDER BY seen", {})}
        self.stored = {row["recording"] for row in engine.query("SELECT DISTINCT recording FROM samples", {})}
        self.accounted = {entry.recording for entry in self.last.values() if entry.status == "ok"}
        self.results: list[Entry] = []
        self.unchanged = 0

    def wants(self, path: str, size: int, modified: int) -> bool:
        """A damaged file is tried each time, as the fault may have been the machine's."""
        last = self.last.get(path)
        if last is None or last.status == "damaged" or (last.size, last.modified) != (size, modified):
            return True
        self.unchanged += 1
        return False

    def admit(self, entries: list[Entry]) -> tuple[list[Entry], list[Entry]]:
        """Returns the entries whose samples are to be stored, and those that are news for `recordings`."""
        fresh, news = [], []
        for entry in sorted(entries, key=lambda entry: entry.path):
            last = self.last.get(entry.path)
            if entry.status == "ok":
                is_touched = last is not None and (last.recording, last.status) == (entry.recording, "ok")
                if entry.recording in self.accounted and not is_touched:
                    entry.status = "copy"
                if entry.recording not in self.stored and entry.samples > 0:
                    fresh.append(entry)
                self.stored.add(entry.recording)
                self.accounted.add(entry.recording)
            if last is None or last.outcome() != entry.outcome():
                news.append(entry)
            self.results.append(entry)
        return fresh, news


def local_path(location: str) -> Path | None:
    """None for a URI that only Hadoop can open."""
    if location.startswith("file:"):
        return Path(unquote(urlsplit(location).path))
    return None if "://" in location else Path(location).absolute()


def require_local(location: str) -> Path:
    if (path := local_path(location)) is None:
        raise FleetError(f"cannot open {location}: DuckDB is given only folders\n  add --spark to use a URI")
    return path
